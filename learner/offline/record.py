"""`sparring record` from Python."""

from learner.jobs.record import record

__all__ = ["record"]
