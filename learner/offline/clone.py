"""`sparring clone` from Python."""

from learner.jobs.clone import clone

__all__ = ["clone"]
