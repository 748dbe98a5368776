"""Recall in compiled code: steps.py acts, and sequence.py learns on a CPU.

recall/plain.py defines what they compute. `obs_key` [M, H·K] is the observation's part of each
case's keys, and `embedded` is [M, CASE_SIZE]. `heads` [3, H] holds each head's sharpness, fading
and doubt. One head's key or value is one `Vector`.
"""
