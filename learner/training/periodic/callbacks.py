"""The user's functions, which see every row and may end the run."""

import copy
from collections.abc import Callable, Iterable

import numpy as np

from sparring.learner.training.periodic.base import Periodic
from sparring.protocols.errors import InputError
from sparring.protocols.rows import Row

Callback = Callable[[Row], object]


class Callbacks(Periodic):
    # The first error that a callback raised. It is raised again once the run is saved.
    error: Exception | None = None

    def __init__(self, functions: Callback | Iterable[Callback]) -> None:
        self._functions = list(functions) if isinstance(functions, Iterable) else [functions]
        for function in self._functions:
            if not callable(function) or isinstance(function, type):
                raise InputError(f"A callback must be a function of the row, not {function!r}.")

    def record(self, row: Row) -> None:
        """Give each function a copy of the row. One that returns True or raises ends the run."""
        for function in () if self.error else self._functions:
            try:
                answer = function(copy.deepcopy(row))
            except Exception as error:
                self.error, self.stop_reason = error, "callback"
                return
            # Other true values do not count, since a callback may return file.write(...).
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop_reason = "callback"
