"""Makes a piece of work depend on its key alone, wherever it runs."""

import importlib.machinery
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.random import mtrand
from threadpoolctl import ThreadpoolController

from envs.adapters.seeding import seed_globals
from protocols import imports
from protocols.errors import UserCodeError

ATTEMPTS = 10

T = TypeVar("T")

_blas = ThreadpoolController().select(user_api="blas")
_spare: list[np.random.MT19937] = []


@contextmanager
def isolated(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators that some games and bots use, and keep BLAS to one thread."""
    seed = int(rng.integers(2**31))
    python_state, theirs = random.getstate(), mtrand.get_bit_generator()
    # To swap NumPy's generator is a hundred times faster than to copy its state.
    mtrand.set_bit_generator(ours := _spare.pop() if _spare else np.random.MT19937(0))
    seed_globals(seed)
    try:
        with one_blas_thread(), _seeded_torch(seed):
            yield
    finally:
        random.setstate(python_state)
        mtrand.set_bit_generator(theirs)
        _spare.append(ours)


def import_alike(sources: Iterable[str]) -> None:
    """What a module draws as it loads is the same in every process, and no part of any job."""
    for source in sorted(sources):
        with isolated(np.random.default_rng(0)):
            imports.load(source)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """How a product is shared among threads changes its rounding."""
    with _blas.limit(limits=1):
        yield


@dataclass
class Failures:
    """Attempts in which the user's code raised, and which were made again on other deals."""

    count: int = 0
    first: str = ""  # with its traceback

    def add(self, other: "Failures") -> None:
        self.count, self.first = self.count + other.count, self.first or other.first

    def retry(self, play: Callable[[int], T], discard_games: Callable[[], None]) -> T:
        """`play(attempt)`, again on new games whenever the user's code raises, up to a limit."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return play(attempt)
            except UserCodeError as error:
                self.add(Failures(1, str(error)))
                discard_games()
        return play(ATTEMPTS - 1)


@contextmanager
def _seeded_torch(seed: int) -> Iterator[None]:
    """Most actors never load torch, which is slow. If the work does, it is seeded then."""
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            yield
        finally:
            generator.set_state(state)
        return
    sys.meta_path.insert(0, finder := _TorchSeeder(seed))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _TorchSeeder:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == "torch" else None
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_seed(module: ModuleType) -> None:
            load(module)
            module.default_generator.manual_seed(self.seed)

        spec.loader.exec_module = load_and_seed
        return spec  # type: ignore[no-any-return]
