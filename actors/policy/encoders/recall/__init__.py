"""Recall: attention that asks what happened the last time it was like this, and running averages.

A *case* is a step and its outcome. Its key is made of the observation and of the few cases before
it. Each head compares the present key with those of the latest cases, and averages the values of
the cases that match. Query and key are one projection, so an untrained head already finds similar
situations, where ordinary attention must first learn to match.

encoder.py holds the layers. plain.py defines what happens between them, and fused/ does the same in
compiled code. layout.py says where each part lies in their arrays.
"""
