"""A saved agent, for a plain PettingZoo or Gymnasium loop."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from actors.play.cast import policy_of
from actors.play.network_player import NetworkPlayer
from actors.play.player import Slots
from actors.workers.game_trust import check_game
from actors.workers.games import open_game
from envs.adapters.descriptions import rebuild
from envs.adapters.reading import Reading
from envs.adapters.spaces import MASK, SeatCodec, plain_codec
from envs.catalogue import BUILT_IN
from envs.game import View
from protocols import handed
from protocols.arrays import Array, Bools
from protocols.checkpoint import Opened, read_checkpoint
from protocols.consent import Moved, Trust, allowing
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.settings.code import text_of
from protocols.settings.fields import part
from protocols.settings.files import stored_settings
from protocols.specs import GameSpec, SeatSpec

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
        legal = table.legal[0, : player.action_spec.options]
        self._codec.write(observation, info or {}, player.obs[0], legal)
        table.reward[0] += reward
        if terminated or truncated:
            player.finish(ONLY_SLOT, np.zeros(1))
            action = None
        else:
            player.act(ONLY_SLOT, self._rng)
            action = self._codec.decode(table.action[0, : player.action_spec.size])
        table.reward[0] = 0
        return action

    def reset(self) -> None:
        """Forget the history, as before a new opponent."""
        self._player.sit(ONLY_SLOT)


def load_agent(
    run: str | Path,
    seat: str | None = None,
    *,
    greedy: bool = False,
    seed: int | None = None,
    network: str | Callable[..., Any] | None = None,
    encoder: str | type | None = None,
    trust: Trust = (),
    moved: Moved = (),
) -> Agent:
    """The agent of a run or checkpoint, for `seat` (the first that learned).

    It makes no game and starts no Ray. `trust` and `moved` are as the flags of those names.
    A `network` or `encoder` that was given as a Python object has to be given again.
    """
    with allowing(trust, moved):
        weights, spec, name, codec = open_seat(run, seat, network=network, encoder=encoder)
    # The seats of opponents whom it was trained to predict stay empty.
    table = Slots(View(GameSpec(weights.game.name, (spec, *weights.specs[name].others)), 1))
    policy, params = policy_of(weights.specs[name]), weights.arrays[name]
    player = NetworkPlayer(table, policy, params, temperature=0.0 if greedy else 1.0)
    return Agent(spec.name, player, codec, seed)


def open_seat(
    run: str | Path, seat: str | None, **parts: object
) -> tuple[Weights, SeatSpec, str, SeatCodec]:
    """The weights, the seat, the name of its policy and its codec. `parts` are given again."""
    with allowing(moved=_given_again(run, **parts)):
        checkpoint = read_checkpoint(run)
        weights = checkpoint.weights
        seat = seat or next(iter(weights.policy_of_seat))
        spec = next((known for known in weights.game.seats if known.name == seat), None)
        if spec is None or (name := weights.policy_for(spec)) is None:
            seats = list(weights.policy_of_seat)
            raise InputError(f"{run} cannot play {seat!r}. Name one of {seats}.")
        shaping = weights.specs[name].settings
        if not (shaping.self_obs_mode and shaping.self_action_mode):
            raise InputError(f"{run} was shown its opponents' own moves, which a plain loop hides.")
        return weights, spec, name, _codec(checkpoint, spec)


def _given_again(run: str | Path, **parts: object) -> dict[str, object]:
    given = {role: own for role, own in parts.items() if own is not None}
    stored = read_checkpoint(run, to_play=False).settings if given else {}
    for role, own in given.items():
        if not handed.is_name(str(stored.get(role))) and text_of(own) != stored.get(role):
            raise InputError(
                f"{run} needs no {role} from you: it has {stored.get(role) or 'the usual one'}. "
                "Leave it out. If a file has moved, say so with the keyword moved."
            )
    return {stored[role]: own for role, own in given.items() if handed.is_name(stored[role])}


def _codec(checkpoint: Opened, seat: SeatSpec) -> SeatCodec:
    settings = stored_settings(checkpoint.settings)
    if checkpoint.spaces:
        try:
            seen, done = map(rebuild, checkpoint.spaces[seat.name])
            codec = SeatCodec(seat.name, seen, done, part(Reading, settings))
            # A batched game's pictures are stored as one row of bytes.
            flat = seat.observation.images and not codec.spec.observation.images
            return plain_codec(seat) if flat else codec
        except (ValueError, TypeError, LookupError, AssertionError) as error:
            path = checkpoint.origin.path
            raise InputError(f"{path} cannot be understood: {error}. Upgrade Sparring.") from None
    if checkpoint.spaces is not None or checkpoint.weights.game.name in BUILT_IN:
        return plain_codec(seat)
    # An older checkpoint does not hold the spaces. Its game can tell them, if that is at hand.
    settings = replace(settings, game=checkpoint.origin.relocated(settings.game))
    try:
        check_game(settings, checkpoint.origin)
        return open_game(settings).codec(seat.name)
    except InputError as error:
        if seat.observation.images or not seat.action.size == len(seat.action.choices) == 1:
            raise
        logging.getLogger("sparring").warning(
            "Warning: this checkpoint does not hold its spaces, so actions are taken to count "
            "from 0. Its game would tell, but: %s",
            error,
        )
        return GuessedCodec(seat, error)


class GuessedCodec(SeatCodec):
    """For one choice, and an array or a number to see: the first observation shows which."""

    def __init__(self, seat: SeatSpec, refusal: InputError) -> None:
        self._seat = seat
        self._refusal: InputError | None = refusal

    def write(self, observation: Any, info: Any, obs_row: Array, legal_row: Bools) -> None:
        if self._refusal:
            seat, seen = self._seat, self._space(observation)
            super().__init__(seat.name, seen, spaces.Discrete(seat.action.options))
            if self.spec.observation.floats != seat.observation.floats:
                raise self._refusal
            self._refusal = None
        super().write(observation, info, obs_row, legal_row)

    def _space(self, seen: Any) -> spaces.Space[Any]:
        if isinstance(seen, Mapping) and len(seen.keys() - {MASK}) == 1:
            return spaces.Dict({key: self._space(part) for key, part in seen.items()})
        if isinstance(seen, Mapping | tuple) and self._refusal:
            raise self._refusal
        if np.ndim(seen) == 0 and self._seat.observation.floats > 1:
            return spaces.Discrete(self._seat.observation.floats)
        return spaces.Box(-np.inf, np.inf, np.shape(seen))
