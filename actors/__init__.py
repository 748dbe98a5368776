"""Policies, the play loop, and the workers that run it."""
