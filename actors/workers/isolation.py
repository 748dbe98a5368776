"""Makes a piece of work depend on its key alone, wherever it runs."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from envs.adapters.seeding import seed_globals
from protocols.errors import UserCodeError

ATTEMPTS = 10

T = TypeVar("T")

_blas = ThreadpoolController().select(user_api="blas")


@contextmanager
def isolated(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators that some games and bots use, and keep BLAS to one thread."""
    seed = int(rng.integers(2**31))
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    seed_globals(seed)
    try:
        with one_blas_thread():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """How a product is shared among threads changes its rounding."""
    with _blas.limit(limits=1):
        yield


def retrying(play: Callable[[int], T], discard_games: Callable[[], None]) -> T:
    """`play(attempt)`, again on new games whenever the user's code raises, up to a limit."""
    for attempt in range(ATTEMPTS - 1):
        try:
            return play(attempt)
        except UserCodeError:
            discard_games()
    return play(ATTEMPTS - 1)
