"""OpenSpiel's games, with their chance and simultaneous nodes, in the form of a MultiAgentEnv."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import pyspiel
from gymnasium import spaces

from envs.adapters.errors import unknown_option
from envs.adapters.masks import MASK
from envs.adapters.mends import MOST_STEPS
from protocols.arrays import Floats
from protocols.errors import InputError

FAMILY = "openspiel"


def names() -> list[str]:
    return [f"{FAMILY}/{name}" for name in pyspiel.registered_names()]


def defaults(name: str) -> Mapping[str, Any]:
    """The parameters of the game `name`, which may be written with its family and parameters."""
    short = name.partition("/")[2].partition("(")[0]
    kind = next(kind for kind in pyspiel.registered_games() if kind.short_name == short)
    return dict(kind.parameter_specification)


def load(name: str, args: Mapping[str, Any]) -> Any:
    known = defaults(name)
    parameters = pyspiel.game_parameters_from_string(name.partition("/")[2]) | dict(args)
    short = parameters.pop("name")
    for key, value in parameters.items():
        if key not in known:
            raise unknown_option(name, key, known)
        if isinstance(known[key], float) and type(value) is int:
            parameters[key] = float(value)
        elif isinstance(known[key], dict) and isinstance(value, str):  # another game
            parameters[key] = pyspiel.game_parameters_from_string(value)
    try:
        return pyspiel.load_game(short, parameters)
    except pyspiel.SpielError as error:
        raise InputError(f"{name} cannot be made: {error}. Check the game's arguments.") from None


class SpielEnv(gymnasium.Env[Any, Any]):
    """A player sees its information state if the game has one, and else its observation."""

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        self.game, self._recalls = game, kind.provides_information_state_tensor
        if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise InputError(f"{game} is played by a population, not by seats. Choose another.")
        if not (self._recalls or kind.provides_observation_tensor):
            raise InputError(f"{game} shows its players text alone. Choose a game with tensors.")
        measure = (
            game.information_state_tensor_size if self._recalls else game.observation_tensor_size
        )
        try:
            size = measure()
        except pyspiel.SpielError as error:
            raise InputError(f"{game} has no tensors after all: {error} Choose another.") from None
        self._options = game.num_distinct_actions()
        setattr(self, MOST_STEPS, game.max_game_length())
        self.possible_agents = [f"player_{number}" for number in range(game.num_players())]
        self.observation_spaces = dict.fromkeys(
            self.possible_agents, spaces.Box(-np.inf, np.inf, (size,))
        )
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(self._options))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        self.state, self._paid = self.game.new_initial_state(), [0.0] * len(self.possible_agents)
        return self._next_turn()

    def step(self, action: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        state, agents = self.state, self.possible_agents
        if state.is_simultaneous_node():
            state.apply_actions([int(action.get(a, pyspiel.INVALID_ACTION)) for a in agents])
        elif action:
            state.apply_action(int(action[agents[state.current_player()]]))
        observations, infos = self._next_turn()
        before, self._paid = self._paid, state.returns()
        rewards = {a: now - was for a, now, was in zip(agents, self._paid, before, strict=True)}
        return observations, rewards, state.is_terminal(), False, infos

    def observe(self, state: Any, player: int) -> Floats:
        see = state.information_state_tensor if self._recalls else state.observation_tensor
        return np.array(see(player), np.float32)

    def _next_turn(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Play chance's moves. Each info holds the player's mask."""
        state = self.state
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            bounds = np.cumsum(chances)
            state.apply_action(outcomes[bounds.searchsorted(self.np_random.random() * bounds[-1])])
        over, player = state.is_terminal(), state.current_player()
        observations, infos = {}, {}
        for number, agent in enumerate(self.possible_agents):
            legal = state.legal_actions(number) if player < 0 or player == number else ()
            if legal or over:
                observations[agent] = self.observe(state, number)
                infos[agent] = {MASK: np.zeros(self._options, bool)}
                infos[agent][MASK][list(legal)] = True
        return observations, infos
