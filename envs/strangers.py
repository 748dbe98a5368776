"""Scripted partners that each keep to a convention of their own, and that no training meets."""

from collections.abc import Iterable, Mapping, Sequence

from protocols.errors import InputError, suggestion

# Not `test`, which a run would take for its own tests, and so for --stop-reward.
POOL = "strangers"


def pool_of(game: str, conventions: Iterable[str]) -> Mapping[str, tuple[str, ...]]:
    return {POOL: tuple(f"{game}:{name}" for name in conventions)}


def read_stranger(text: str, game: str, conventions: Sequence[str]) -> tuple[str, float]:
    """The convention of GAME:NAME or GAME:NAME,SLIP, and its chance of a random move."""
    owner, _, rest = text.partition(":")
    name, _, number = (part.strip() for part in rest.partition(","))
    if owner != game or name not in conventions:
        raise InputError(
            f"{text!r} is not an opponent of {game}.{suggestion(name, conventions)} "
            f"Write {game}:NAME, with one of {', '.join(conventions)}."
        )
    try:
        if 0 <= (slip := float(number or 0)) <= 1:
            return name, slip
    except ValueError:
        pass
    raise InputError(
        f"The number in {text} is the chance of a random move: keep it from 0 to 1, "
        f"as in {game}:{name},0.1."
    )
