"""The user's functions, which see every row and may end the run."""

import copy
from collections.abc import Callable, Iterable

import numpy as np

from learner.training.periodic.base import Periodic
from protocols.errors import InputError
from protocols.rows import Row

Callback = Callable[[Row], object]


class Callbacks(Periodic):
    error: Exception | None = None  # The first, which is raised again once all is saved.

    def __init__(self, functions: Callback | Iterable[Callback]) -> None:
        self._functions = list(functions) if isinstance(functions, Iterable) else [functions]
        for function in self._functions:
            if not callable(function) or isinstance(function, type):
                raise InputError(f"A callback must be a function of the row, not {function!r}.")

    def record(self, row: Row) -> None:
        for function in () if self.error else self._functions:
            try:
                answer = function(copy.deepcopy(row))
            except Exception as error:
                self.error, self.stop = error, "callback"
                return
            # Not any true value: a callback may well end with file.write(...).
            if isinstance(answer, bool | np.bool_) and answer:
                self.stop = "callback"
