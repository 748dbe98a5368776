"""Every built-in game as a plain PettingZoo environment, over a batch of one.

A reset with a seed starts a trial, as does `options={"new_trial": True}`. Other resets continue it.
An episode's last info holds the game's statistics.
"""

from typing import Any, Literal, cast

import numpy as np
from gymnasium import logger, spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from sparring.envs.catalogue import BUILT_IN, load_game
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.options import choice
from sparring.protocols.arrays import Bytes, Floats
from sparring.protocols.errors import InputError
from sparring.protocols.streams import draw_seeds

Info = dict[str, Any]


def make_env(
    name: str,
    opponents: str | None = None,
    render_mode: str | None = None,
    *,
    api: Literal["aec", "parallel"] = "aec",
    **options: Any,
) -> AECEnv | ParallelEnv:
    """A built-in game as a PettingZoo environment. `options` are the game's own.

    With `opponents`, the SPEC of one of the game's scripts, the first seat is the only agent.
    The parallel API is for games whose seats all act at once.
    """
    choice("api", api, ["aec", "parallel"])
    game = cast(BuiltInGame, load_game(choice("The game", name, list(BUILT_IN)), options))
    if game.turn_based:
        if api == "parallel":
            raise InputError(f'The seats of {name} take turns. Use api="aec".')
        return OrderEnforcingWrapper(TurnBasedEnv(game, opponents, render_mode))
    env = SimultaneousEnv(game, opponents, render_mode)
    return env if api == "parallel" else parallel_to_aec(env)


class _OneGame:
    """What the AEC and the parallel form have in common."""

    def __init__(self, game: BuiltInGame, opponents: str | None, render_mode: str | None) -> None:
        spec = game.spec
        self.metadata = {
            "name": spec.name,
            "render_modes": ["rgb_array"],
            "render_fps": 8,
            "is_parallelizable": not game.turn_based,
        }
        if render_mode is not None:
            choice("render_mode", render_mode, ["rgb_array"])
        self.render_mode = render_mode
        self._statistics = spec.statistics
        self._batch = game.batch(1)
        self._view = self._batch.view
        self._rng: np.random.Generator | None = None

        if opponents is not None:
            if "train" in game.pools and not str(opponents).startswith(f"{spec.name}:"):
                raise game.script_error(opponents)
            for seat in range(1, len(spec.seats)):
                self._view.scripted[seat] = True
                self._view.script[seat] = game.script(opponents, seat)
        seats = spec.seats if opponents is None else spec.seats[:1]
        self._seats = {seat.name: index for index, seat in enumerate(seats)}
        self.possible_agents = list(self._seats)
        self.agents: list[str] = []
        codecs = {name: game.codec(name) for name in self._seats}
        self.observation_spaces = {name: c.observation_space for name, c in codecs.items()}
        self.action_spaces = {name: codec.action_space for name, codec in codecs.items()}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Floats:
        return cast(Floats, self._batch.raw_observation(self._seats[agent], 0)[0])

    def render(self) -> Bytes | None:
        if self.render_mode is None:
            logger.warn('There is nothing to render. Pass render_mode="rgb_array".')
            return None
        return self._batch.render(0)

    def close(self) -> None:
        self._batch.close()

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> None:
        new_trial = bool(options and options.get("new_trial"))
        if seed is not None or self._rng is None:
            self._rng, new_trial = np.random.default_rng(seed), True
        games = np.arange(1)
        if new_trial:
            self._batch.begin_trial(games, draw_seeds(self._rng, 1))
        self._batch.reset(games, draw_seeds(self._rng, 1))
        self.agents = list(self.possible_agents)

    def _play(self, actions: dict[str, Any]) -> None:
        for agent, action in actions.items():
            self._batch.put_raw_action(self._seats[agent], 0, action)
        self._batch.step()

    def _outcome(
        self,
    ) -> tuple[dict[str, float], dict[str, bool], dict[str, bool], dict[str, Info]]:
        """Return rewards, terminations, truncations and infos by agent, and zero the rewards."""
        view, seats = self._view, self._seats.items()
        over = bool(view.over[0])
        info = dict(zip(self._statistics, view.statistics[0].tolist(), strict=True)) if over else {}
        rewards = {agent: float(view.reward[seat, 0]) for agent, seat in seats}
        view.reward[:] = 0
        return (
            rewards,
            {agent: over and not view.truncated[seat, 0] for agent, seat in seats},
            {agent: over and bool(view.truncated[seat, 0]) for agent, seat in seats},
            {agent: dict(info) for agent in self._seats},
        )


class SimultaneousEnv(_OneGame, ParallelEnv):  # type: ignore[misc]
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Floats], dict[str, Info]]:
        self._start(seed, options)
        return self._observations(), {agent: {} for agent in self.agents}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[
        dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Info]
    ]:
        if not self.agents:
            raise RuntimeError("No episode is under way. Call reset first.")
        if actions.keys() != set(self.agents):
            raise ValueError(f"Give one action for each of {self.agents}, not for {list(actions)}.")
        self._play(actions)
        if self._view.over[0]:
            self.agents = []
        return self._observations(), *self._outcome()

    def _observations(self) -> dict[str, Floats]:
        return {agent: self.observe(agent) for agent in self.possible_agents}


class TurnBasedEnv(_OneGame, AECEnv):  # type: ignore[misc]
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._start(seed, options)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._pass_turn()

    def step(self, action: Any) -> None:
        if self._view.over[0]:
            self._was_dead_step(action)
            return
        self._play({self.agent_selection: action})
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._pass_turn()

    def _pass_turn(self) -> None:
        self.rewards, self.terminations, self.truncations, self.infos = self._outcome()
        self._accumulate_rewards()
        # Once the game is over no seat has the turn, and the agents leave from the first on.
        self.agent_selection: str = self.agents[self._view.turn[:, 0].argmax()]
