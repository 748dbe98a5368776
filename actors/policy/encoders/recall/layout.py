"""Recall's sizes, and where each part lies in its arrays.

H counts the heads, K is the size of a key and of a value, and C counts the running averages.
"""

import numpy as np

LOOKBACKS = np.array([0, 1, 2, 4])  # the cases that each head's situation holds
H, K, REACH = len(LOOKBACKS), 16, int(LOOKBACKS.max())
# [P] a case hints at the situations of these heads, so many steps after the next one.
HEAD, LAG = np.array(np.nonzero(np.arange(REACH) < LOOKBACKS[:, None]))
# [C] how many cases each running average remembers: one, a few, or all.
SCALES = np.concatenate([np.ones(16), np.geomspace(2, 64, 16), np.full(32, np.inf)])
C, DECAY = len(SCALES), (1 - 1 / SCALES).astype(np.float32)
CASE = 2 * H * K  # its keys, then its values

# An embedded case: values [H, K], hints [P, K], what is averaged [C], and its gates [C].
HINTS, AVERAGED, GATES, EMBEDDED = np.cumsum([H * K, len(HEAD) * K, C, C]).tolist()
# What is found: each head's mean value [H, K], its evidence [H], and the averages [C].
EVIDENCE, AVERAGES, FOUND = np.cumsum([H * K, H, C]).tolist()
# A state: its count of cases, hints at the coming situations [REACH, H, K], the averages' sums [C]
# and weights [C], and a ring [window, 2, H, K] of keys and values. The encoder adds its own behind.
COMING, SUMS, RING = np.cumsum([1, REACH * H * K, 2 * C]).tolist()
