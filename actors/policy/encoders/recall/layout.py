"""Recall's sizes, and the index at which each part of its arrays begins.

H is the number of heads, K the size of a key and of a value, and C the number of running averages.
"""

import numpy as np

LOOKBACKS = np.array([0, 1, 2, 4])  # how many of the preceding cases enter each head's key
H, K, MAX_LOOKBACK = len(LOOKBACKS), 16, int(LOOKBACKS.max())
TIME_FEATURES = 3
# The heads' parameters are stored as their logarithms divided by this, so that they learn faster.
HEAD_LOG_SCALE = 4.0
KV_SIZE = 2 * H * K  # of one stored case: its keys, then its values

# A case enters later keys through its P context terms. Term p is added to the key of head
# TERM_HEAD[p], in the case that comes 1 + TERM_LAG[p] cases later.
TERM_HEAD, TERM_LAG = np.array(np.nonzero(np.arange(MAX_LOOKBACK) < LOOKBACKS[:, None]))
P, FIRST_TERM = len(TERM_HEAD), np.cumsum(LOOKBACKS) - LOOKBACKS  # the latter by head

# How many cases each running average remembers: one, a few, or all.
SCALES = np.concatenate([np.ones(16), np.geomspace(2, 64, 16), np.full(32, np.inf)])
C, DECAY = len(SCALES), (1 - 1 / SCALES).astype(np.float32)

# An embedded case holds its values [H, K], its context terms [P, K], the numbers that the running
# averages take in [C], and the gates that weigh those [C].
CASE_TERMS, CASE_AVERAGED, CASE_GATES, CASE_SIZE = np.cumsum([H * K, P * K, C, C]).tolist()

# The readout holds each head's mean value [H, K], the logarithm of each head's mass, which is the
# total weight of the cases that it found [H], and the running averages [C].
OUT_MASS, OUT_AVERAGES, OUT_SIZE = np.cumsum([H * K, H, C]).tolist()

# A state holds the number of cases so far, the context of the next cases' keys
# [MAX_LOOKBACK, H, K], the running averages' sums [C] and total weights [C], and a ring buffer
# [window, 2, H, K] of keys and values. The step that awaits its outcome lies behind those.
STATE_CONTEXT, STATE_SUMS, STATE_RING = np.cumsum([1, MAX_LOOKBACK * H * K, 2 * C]).tolist()
