"""Recall: "what happened the last time it was like this?", beside running averages.

A *case* is a step and what came of it. Its *situation* is the observation and the few cases
before it. Each head compares the present situation with those of the latest cases, and averages
the cases that match. Query and key are one projection, so an untrained head already finds like
situations, where ordinary attention must first learn to match.
"""
