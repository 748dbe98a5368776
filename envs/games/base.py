"""The base class of the built-in games, and the parsing of their scripted opponents' SPECs."""

from collections.abc import Iterable, Mapping, Sequence

from sparring.envs.game import Game
from sparring.protocols.errors import InputError, suggestion


class BuiltInGame(Game):
    """A game with scripted opponents, each named by a SPEC such as `kuhn:0.25,0.67`."""

    turn_based = False  # whether the seats move one after another, rather than at once

    def script_fields(self, text: str) -> list[str]:
        """Return the comma-separated fields of the SPEC `text`."""
        return [field.strip() for field in text.partition(":")[2].split(",")]

    def script_probabilities(self, text: str, fields: list[str], example: str) -> list[float]:
        """Parse `fields` of the SPEC `text` as probabilities. `example` is shown in an error."""
        try:
            probabilities = [float(field) for field in fields]
        except ValueError:
            raise self.script_error(text, example) from None
        if not all(0 <= probability <= 1 for probability in probabilities):
            raise InputError(f"The numbers of {text} are probabilities: keep them from 0 to 1.")
        return probabilities

    def script_error(self, text: str, example: str = "") -> InputError:
        """Return the error for a malformed SPEC, with an example of a good one."""
        name, example = self.spec.name, example or self.pools["train"][0].partition(":")[2]
        return InputError(f"{text!r} is not an opponent of {name}. Write it like {name}:{example}.")


# Strangers are scripted partners that each keep to one convention, and that training never meets.
# Their pool is not called `test`, because a run would use that for its tests and --stop-reward.
STRANGER_POOL = "strangers"


def stranger_pool(game: str, conventions: Iterable[str]) -> Mapping[str, tuple[str, ...]]:
    """Return a game's `pools` that hold one stranger for each convention."""
    return {STRANGER_POOL: tuple(f"{game}:{name}" for name in conventions)}


def parse_stranger(text: str, game: str, conventions: Sequence[str]) -> tuple[str, float]:
    """Parse GAME:NAME or GAME:NAME,NOISE into a convention and a probability of random moves."""
    owner, _, rest = text.partition(":")
    name, _, number = (part.strip() for part in rest.partition(","))
    if owner != game or name not in conventions:
        raise InputError(
            f"{text!r} is not an opponent of {game}.{suggestion(name, conventions)} "
            f"Write {game}:NAME, with one of {', '.join(conventions)}."
        )
    try:
        if 0 <= (noise := float(number or 0)) <= 1:
            return name, noise
    except ValueError:
        pass
    raise InputError(
        f"The number in {text} is the chance of a random move: keep it from 0 to 1, "
        f"as in {game}:{name},0.1."
    )
