"""What a person may be shown of a game: its scenes, and the picture or text of its whole state."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.driver_batch import DriverBatch
from sparring.envs.compiled import original_of
from sparring.envs.game import Batch, Game
from sparring.envs.scene import Drawing, Scene
from sparring.protocols.arrays import Bytes
from sparring.protocols.errors import InputError, blame, suggestion

# In these well-known games, each seat observes all that the picture shows.
PERFECT_INFORMATION = (
    *(f"pettingzoo.classic.{name}." for name in ("chess", "connect_four", "go", "tictactoe")),
    "gymnasium.envs.classic_control.",
    *(f"gymnasium.envs.toy_text.{name}" for name in ("cliffwalking", "frozen_lake", "taxi")),
)
OPENSPIEL = "sparring.envs.adapters.openspiel"


class Presenter:
    """Opens batches of one game for people, and says what each seat may be shown of them.

    An env's `scene` method is called on a copy that never plays, so it has no secret to give away.
    """

    def __init__(self, game: Game, *, show_game: bool) -> None:
        """With `show_game`, the whole state is shown even if that may give something away."""
        self.game, original = game, original_of(game)
        self._env_scene: Callable[[Any, Any], object] | None = None
        self._is_openspiel = self._renders_text = False
        self.show_game = show_game
        if isinstance(original, AdaptedGame) and not original.adapter_options.one_copy:
            self._agents = list(original.codecs)
            self._inspect(original.source.make())
        if self._is_openspiel:  # Only the original has words for its states and moves.
            self.game = original

    def open_batch(self, step_cap: int) -> Batch:
        """Return a batch of one game, in which scripted seats can be recorded too."""
        wants_pixels = self.show_game and not self._renders_text
        batch = self.game.batch(1, reveal=True, step_cap=step_cap, render=wants_pixels)
        if self.show_game and self._renders_text and isinstance(batch, DriverBatch):
            batch.drivers[0].env.unwrapped.render_mode = "ansi"
        return batch

    def scene(self, batch: Batch, seat: int) -> Scene:
        """Return the seat's scene. Call it only on the seat's turn, or once the game is over."""
        observation = batch.raw_observation(seat, 0)[0]
        if observation is None:  # The episode ended before the seat came into it.
            return Scene("You had no turn in this episode.")
        if self._is_openspiel:
            return _openspiel_scene(_raw_env(batch), seat)
        with blame(f"The scene of {self.game.spec.name}"):
            if self._env_scene:
                found = self._env_scene(observation, self._agents[seat])
            else:
                found = self.game.scene(observation, seat)
            scene = _checked(found, self.game.spec.name)
        return scene if scene.actions else scene._replace(actions=self.game.action_names)

    def whole_game(self, batch: Batch) -> Bytes | str | None:
        """Return the picture or text of the whole state, if it may be shown and there is one."""
        if not self.show_game:
            return None
        if self._is_openspiel:
            return str(_raw_env(batch).state)
        if self._renders_text and isinstance(batch, DriverBatch):
            with blame(f"Drawing {self.game.spec.name}"):
                return str(batch.drivers[0].env.render() or "")
        return batch.render(0)

    def _inspect(self, env: Any) -> None:
        raw_env = env.unwrapped
        module, metadata = type(raw_env).__module__, getattr(raw_env, "metadata", None) or {}
        self._is_openspiel = module == OPENSPIEL
        modes = metadata.get("render_modes") or ()
        self._renders_text = "ansi" in modes and "rgb_array" not in modes
        # A wrapper of the user's may hide part of a well-known game, so only its id is trusted.
        is_known = module.startswith(PERFECT_INFORMATION) and ":" not in self.game.spec.name
        self.show_game |= is_known or metadata.get("perfect_information") is True
        # Some simulators keep an object called `scene`, so only a method counts.
        owners = [one for one in (env, raw_env) if callable(getattr(type(one), "scene", None))]
        if owners:
            self._env_scene = owners[0].scene
            return
        with suppress(Exception):  # A game that was never reset may have nothing to close.
            env.close()


def _raw_env(batch: Batch) -> Any:
    assert isinstance(batch, DriverBatch)
    return batch.drivers[0].env.unwrapped


def _openspiel_scene(env: Any, seat: int) -> Scene:
    """Return the words that OpenSpiel has for what this player knows, and for its legal moves."""
    state, kind = env.state, env.game.get_type()
    text = ""
    if kind.information == type(kind.information).PERFECT_INFORMATION:
        text = str(state)
    elif kind.provides_information_state_string:
        text = state.information_state_string(seat)
    elif kind.provides_observation_string:
        text = state.observation_string(seat)
    names = [""] * env.game.num_distinct_actions()
    for action in () if state.is_terminal() else state.legal_actions(seat):
        names[action] = state.action_to_string(seat, action)
    return Scene(text.replace("][", "] ["), actions=names)


def _checked(found: Any, game: str) -> Scene:
    """Return what a game's `scene` gave as a `Scene`, or raise an InputError that says why not."""

    def refuse(problem: str) -> InputError:
        return InputError(f"The scene of {game} {problem}")

    if found is None or isinstance(found, str):
        return Scene(found or "")
    if isinstance(found, Mapping):
        for key in found.keys() - set(Scene._fields):
            raise refuse(
                f"has the key {key!r}.{suggestion(str(key), Scene._fields)} "
                f"Its keys are {', '.join(Scene._fields)}."
            )
        found = Scene(**found)
    if not isinstance(found, Scene):
        raise refuse(f"is a {type(found).__name__}. Return a sparring.Scene, a dictionary or text.")
    picture = found.picture
    if not (picture is None or isinstance(picture, Drawing)):
        if np.ndim(picture) != 3 or np.shape(picture)[2] not in (3, 4):
            raise refuse("has no usable picture. Give a sparring.Drawing, or an RGB array.")
        picture = np.asarray(picture, np.uint8)[..., :3]
    if not (isinstance(found.rate, int | float) and found.rate >= 0):
        raise refuse(f"has a rate of {found.rate!r}. Give the steps a second, or 0.")
    return found._replace(
        text=str(found.text),
        rules=str(found.rules),
        picture=picture,
        actions=list(map(str, found.actions)),
        keys=list(map(str, found.keys)),
    )
