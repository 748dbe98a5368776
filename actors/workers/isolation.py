"""Makes a worker's results depend on its seed alone, whichever process it runs in."""

import importlib.machinery
import platform
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.random import mtrand
from threadpoolctl import ThreadpoolController

from sparring.actors.play.bots.jobs import play_job
from sparring.envs.randomness import seed_global_generators
from sparring.protocols import user_code
from sparring.protocols.errors import UserCodeError

ATTEMPTS = 10

T = TypeVar("T")

_blas = ThreadpoolController().select(user_api="blas")
_spare_generators: list[np.random.MT19937] = []


@contextmanager
def isolated(rng: np.random.Generator) -> Iterator[None]:
    """Within the block, seed the global random generators from `rng` and use one BLAS thread.

    Some games and opponents draw from those generators. Python's, NumPy's and torch's are restored
    afterwards.
    """
    seed = int(rng.integers(2**31))
    python_state, previous = random.getstate(), mtrand.get_bit_generator()
    # Swapping NumPy's global generator is a hundred times faster than copying its state.
    mtrand.set_bit_generator(
        ours := _spare_generators.pop() if _spare_generators else np.random.MT19937(0)
    )
    seed_global_generators(seed)
    try:
        with one_blas_thread(), _seeded_torch(seed):
            yield
    finally:
        random.setstate(python_state)
        mtrand.set_bit_generator(previous)
        _spare_generators.append(ours)


def import_deterministically(sources: Iterable[str]) -> None:
    """Import the user's modules under a fixed seed.

    What a module draws as it loads is then the same in every process, and does not disturb the job
    that happens to import it.
    """
    for source in sorted(sources):
        with isolated(np.random.default_rng(0)):
            user_code.load(source)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, because the number of threads changes how products round."""
    with _blas.limit(limits=1):
        yield


@cache
def instruction_set() -> str:
    """Name this processor's vector instructions. Another set rounds products differently."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    return " ".join([platform.machine(), *found])


@dataclass
class Failures:
    """Counts the attempts in which the user's code raised. Each was retried with new seeds."""

    count: int = 0
    first: str = ""  # the first error, with its traceback

    def add(self, other: "Failures") -> None:
        self.count, self.first = self.count + other.count, self.first or other.first

    def retry(self, play: Callable[[int], T], discard_games: Callable[[], None]) -> T:
        """Return `play(attempt)`. If the user's code raises, retry on new games, up to a limit."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return play_job(partial(play, attempt), discard_games)
            except UserCodeError as error:
                self.add(Failures(1, str(error)))
                discard_games()
        return play_job(partial(play, ATTEMPTS - 1), discard_games)


@contextmanager
def _seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's generator now if torch is loaded, or else as soon as the block imports it.

    Importing torch is slow, and most actors never need it.
    """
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
    """An import hook that seeds torch right after it is imported."""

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
