"""What the algorithms that learn action values cannot do, refused before anything starts."""

from collections.abc import Sequence

from envs.game import Game
from learner.setup.defaults import TEAM_ALGORITHMS, VALUE_ALGORITHMS
from learner.setup.measuring import measure
from protocols.errors import InputError
from protocols.settings import Settings
from protocols.specs import SeatSpec


def check_values(settings: Settings, game: Game, learning: Sequence[SeatSpec]) -> None:
    algo, name = f"--algo {settings.algo or 'appo'}", game.spec.name
    if settings.greedy_values != (settings.algo in VALUE_ALGORITHMS):
        raise InputError(f"--greedy-values follows from {algo}. Leave it out.")
    if not settings.greedy_values:
        return
    for seat in learning:
        if seat.action.reals:
            raise InputError(
                f"{algo} ranks a list of actions, and those of {seat.name} in {name} are "
                "continuous. Use --algo appo or ppo."
            )
    if settings.algo not in TEAM_ALGORITHMS:
        return
    if settings.algo == "qmix" and not (settings.central_critic and _shows_numbers(game)):
        raise InputError(
            "--algo qmix mixes by the game's state or the seats' numbers. It cannot read pictures, "
            "and needs --central-critic. Use --algo vdn."
        )
    if len(learning) < 2:
        raise InputError(f"{algo} trains a team, and only one seat learns. Use --algo dqn.")
    measures = measure(game, [game.spec.seats.index(seat) for seat in learning])
    if measures.relation in ("rivals", "mixed"):
        raise InputError(
            f"{algo} needs a shared reward, and in {name} the learning seats' rewards do not rise "
            "and fall together. Use --algo dqn, or name one team with --seat."
        )
    if measures.takes_turns:
        raise InputError(
            f"{algo} values joint moves, and {name}'s seats take turns. Use --algo dqn."
        )


def _shows_numbers(game: Game) -> bool:
    return bool(game.world_size or any(seat.observation.floats for seat in game.spec.seats))
