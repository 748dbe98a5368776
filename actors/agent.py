"""A saved agent, for a plain PettingZoo or Gymnasium loop."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from actors.play.cast import policy_of
from actors.play.network_player import NetworkPlayer
from actors.play.player import Slots
from actors.workers.games import open_game
from envs.adapters.spaces import SeatCodec
from envs.game import View
from protocols.checkpoint import read_checkpoint
from protocols.errors import InputError
from protocols.settings import Settings
from protocols.settings.values import convert
from protocols.specs import GameSpec

ONLY_SLOT = np.zeros(1, np.int64)


class Agent:
    """Plays one seat and keeps its own history, which clears after `history_size` episodes."""

    def __init__(
        self, seat: str, player: NetworkPlayer, codec: SeatCodec, seed: int | None
    ) -> None:
        self.seat = seat
        self._player, self._codec, self._rng = player, codec, np.random.default_rng(seed)
        self.reset()

    def act(
        self,
        observation: Any,
        reward: float = 0.0,
        terminated: bool = False,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
    ) -> Any:
        """The action for what `env.last()` gave, or None if that ends the seat's episode.

        Call it at the episode's end too: the last observation and reward belong in the history.
        """
        player, table = self._player, self._player.table
        self._codec.write(observation, info or {}, player.obs[0], table.legal[0])
        table.reward[0] += reward
        if terminated or truncated:
            player.finish(ONLY_SLOT, np.zeros(1))
            action = None
        else:
            player.act(ONLY_SLOT, self._rng)
            action = self._codec.decode(table.action[0])
        table.reward[0] = 0
        return action

    def reset(self) -> None:
        """Forget the history, as before a new opponent."""
        self._player.sit(ONLY_SLOT)


def load_agent(
    run: str | Path, seat: str | None = None, *, greedy: bool = False, seed: int | None = None
) -> Agent:
    """The agent of a run or checkpoint, for `seat` (the first that learned). Starts no Ray."""
    checkpoint = read_checkpoint(run)
    weights, settings = checkpoint.weights, Settings(**convert(Settings, checkpoint.settings))
    seat = seat or next(iter(weights.policy_of_seat))
    spec = next((known for known in weights.game.seats if known.name == seat), None)
    if spec is None or (name := weights.policy_for(spec)) is None:
        raise InputError(f"{run} cannot play {seat!r}. Name one of {list(weights.policy_of_seat)}.")
    if not (settings.self_obs_mode and settings.self_action_mode):
        raise InputError(f"{run} was shown its opponents' own moves, which a plain loop hides.")
    game = open_game(settings)
    table = Slots(View(GameSpec(game.spec.name, (spec,)), 1))
    policy, params = policy_of(weights.specs[name]), weights.arrays[name]
    player = NetworkPlayer(table, policy, params, temperature=0.0 if greedy else 1.0)
    return Agent(seat, player, game.codec(seat), seed)
