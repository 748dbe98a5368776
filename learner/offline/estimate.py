"""`sparring estimate` from Python."""

from learner.jobs.estimate import estimate

__all__ = ["estimate"]
