"""Loads a saved agent for use in a plain PettingZoo or Gymnasium loop."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import cached_policy
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.workers.games import check_stored_game, open_game
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.catalogue import BUILT_IN
from sparring.envs.game import View
from sparring.envs.spaces.codec import SeatCodec, codec_from_spec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.envs.spaces.serialise import space_from_data
from sparring.protocols import python_objects
from sparring.protocols.arrays import Array, Bools
from sparring.protocols.checkpoint import Opened, read_checkpoint
from sparring.protocols.consent import Moved, Trust, allowing
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import name_code
from sparring.protocols.messages import Weights
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.files import stored_settings
from sparring.protocols.specs import GameSpec, SeatSpec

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
        """Return the action for what `env.last()` gave, or None if the seat's episode has ended.

        Call it at the episode's end too: the last observation and reward belong in the history.
        """
        player, buffers = self._player, self._player.buffers
        legal = buffers.legal[0, : player.action_spec.options]
        self._codec.write(observation, info or {}, player.obs[0], legal)
        buffers.reward[0] += reward
        if terminated or truncated:
            player.finish(ONLY_SLOT, np.zeros(1))
            action = None
        else:
            player.act(ONLY_SLOT, self._rng)
            action = self._codec.decode(buffers.action[0, : player.action_spec.size])
        buffers.reward[0] = 0
        return action

    def reset(self) -> None:
        """Forget the history, as before a new opponent."""
        self._player.reset(ONLY_SLOT)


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
    """Load the agent of a run or checkpoint, for `seat` (by default the first that learned).

    It makes no game and starts no Ray. `trust` and `moved` work like the flags of those names. A
    `network` or `encoder` that was given as a Python object has to be given again.
    """
    with allowing(trust, moved):
        weights, spec, name, codec = open_seat(run, seat, network=network, encoder=encoder)
    # A policy that predicts its opponents expects their seats in the buffers. They stay empty.
    buffers = SlotBuffers(View(GameSpec(weights.game.name, (spec, *weights.specs[name].others)), 1))
    policy, params = cached_policy(weights.specs[name]), weights.arrays[name]
    player = NetworkPlayer(buffers, policy, params, temperature=0.0 if greedy else 1.0)
    return Agent(spec.name, player, codec, seed)


def open_seat(
    run: str | Path, seat: str | None, **parts: object
) -> tuple[Weights, SeatSpec, str, SeatCodec]:
    """Return the run's weights, and the seat's spec, policy name and codec.

    `parts` are the Python objects, such as a network, that the caller has to give again.
    """
    with allowing(moved=_replacement_objects(run, **parts)):
        checkpoint = read_checkpoint(run)
        weights = checkpoint.weights
        seat = seat or next(iter(weights.policy_of_seat))
        spec = next((known for known in weights.game.seats if known.name == seat), None)
        if spec is None or (name := weights.policy_for(spec)) is None:
            seats = list(weights.policy_of_seat)
            raise InputError(f"{run} cannot play {seat!r}. Name one of {seats}.")
        settings = weights.specs[name].settings
        if not (settings.self_obs_mode and settings.self_action_mode):
            raise InputError(f"{run} was shown its opponents' own moves, which a plain loop hides.")
        return weights, spec, name, _codec(checkpoint, spec)


def _replacement_objects(run: str | Path, **parts: object) -> dict[str, object]:
    """Map the stored name of each Python object to the one that the caller gives for it."""
    given = {role: value for role, value in parts.items() if value is not None}
    stored = read_checkpoint(run, to_play=False).settings if given else {}
    for role, value in given.items():
        if not python_objects.is_name(str(stored.get(role))) and name_code(value) != stored.get(
            role
        ):
            raise InputError(
                f"{run} needs no {role} from you: it has {stored.get(role) or 'the usual one'}. "
                "Leave it out. If a file has moved, say so with the keyword moved."
            )
    return {
        stored[role]: value for role, value in given.items() if python_objects.is_name(stored[role])
    }


def _codec(checkpoint: Opened, seat: SeatSpec) -> SeatCodec:
    """Return the codec that converts between the seat's own spaces and the policy's arrays."""
    settings = stored_settings(checkpoint.settings)
    if checkpoint.spaces:
        try:
            observation_space, action_space = map(space_from_data, checkpoint.spaces[seat.name])
            codec = SeatCodec(
                seat.name, observation_space, action_space, part(AdapterOptions, settings)
            )
            # A batched game's pictures are stored as one row of bytes.
            flat = seat.observation.images and not codec.spec.observation.images
            return codec_from_spec(seat) if flat else codec
        except (ValueError, TypeError, LookupError, AssertionError) as error:
            path = checkpoint.origin.path
            raise InputError(f"{path} cannot be understood: {error}. Upgrade Sparring.") from None
    if checkpoint.spaces is not None or checkpoint.weights.game.name in BUILT_IN:
        return codec_from_spec(seat)
    # A checkpoint may lack the spaces. Its game knows them, if that can be loaded here.
    settings = replace(settings, game=checkpoint.origin.relocate(settings.game))
    try:
        check_stored_game(settings, checkpoint.origin)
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
    """A codec for a seat whose spaces neither the checkpoint nor the game can supply.

    It assumes one discrete action, and infers from the first observation whether that is an array
    or a number. If the guess does not fit the policy, it raises the error that loading the game
    gave.
    """

    def __init__(self, seat: SeatSpec, game_error: InputError) -> None:
        self._seat = seat
        self._game_error: InputError | None = game_error

    def write(self, observation: Any, info: Any, obs_row: Array, legal_row: Bools) -> None:
        if self._game_error:
            seat, observed = self._seat, self._space(observation)
            super().__init__(seat.name, observed, spaces.Discrete(seat.action.options))
            if self.spec.observation.floats != seat.observation.floats:
                raise self._game_error
            self._game_error = None
        super().write(observation, info, obs_row, legal_row)

    def _space(self, observed: Any) -> spaces.Space[Any]:
        if isinstance(observed, Mapping) and len(observed.keys() - {MASK_KEY}) == 1:
            return spaces.Dict({key: self._space(part) for key, part in observed.items()})
        if isinstance(observed, Mapping | tuple) and self._game_error:
            raise self._game_error
        if np.ndim(observed) == 0 and self._seat.observation.floats > 1:
            return spaces.Discrete(self._seat.observation.floats)
        return spaces.Box(-np.inf, np.inf, np.shape(observed))
