"""OpenSpiel's games as envs in the style of RLlib's MultiAgentEnv, whose driver plays them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import gymnasium
import numpy as np
import pyspiel
from gymnasium import spaces

from sparring.envs.adapters.patches import MAX_STEPS_ATTRIBUTE
from sparring.envs.errors import unknown_option_error
from sparring.envs.spaces.masks import MASK_KEY
from sparring.protocols.arrays import Floats
from sparring.protocols.errors import InputError

FAMILY = "openspiel"
SEED_PARAMETER = "rng_seed"


def game_names() -> list[str]:
    return [f"{FAMILY}/{name}" for name in pyspiel.registered_names()]


def default_parameters(name: str) -> Mapping[str, Any]:
    """Return the defaults of a game named like `openspiel/kuhn_poker(players=3)`."""
    short = name.partition("/")[2].partition("(")[0]
    kind = next(kind for kind in pyspiel.registered_games() if kind.short_name == short)
    return dict(kind.parameter_specification)


def load_spiel_game(name: str, args: Mapping[str, Any]) -> Any:
    known = default_parameters(name)
    parameters = pyspiel.game_parameters_from_string(name.partition("/")[2]) | dict(args)
    short = parameters.pop("name")
    for key, value in parameters.items():
        if key not in known:
            raise unknown_option_error(name, key, known)
        if isinstance(known[key], float) and type(value) is int:
            parameters[key] = float(value)
        elif isinstance(known[key], dict) and isinstance(value, str):  # another game
            parameters[key] = pyspiel.game_parameters_from_string(value)
    try:
        return pyspiel.load_game(short, parameters)
    except pyspiel.SpielError as error:
        raise InputError(f"{name} cannot be made: {error}. Check the game's arguments.") from None


def _with_seed(name: str, parameters: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Set the seed in a game's parameters if it takes one, and in those of the games within it."""
    inner = {
        key: _with_seed(value["name"], value, seed)
        for key, value in parameters.items()
        if isinstance(value, dict) and "name" in value
    }
    return {**parameters, **inner, **({SEED_PARAMETER: seed} if _takes_seed(name) else {})}


@cache
def _takes_seed(name: str) -> bool:
    known = name in pyspiel.registered_names()
    return known and SEED_PARAMETER in default_parameters(f"{FAMILY}/{name}")


class OpenSpielEnv(gymnasium.Env[Any, Any]):
    """A player sees its information state if the game has one, and else its observation."""

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        self.game, self._has_information_state = game, kind.provides_information_state_tensor
        if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise InputError(f"{game} is played by a population, not by seats. Choose another.")
        if not (self._has_information_state or kind.provides_observation_tensor):
            raise InputError(f"{game} shows its players text alone. Choose a game with tensors.")
        measure = (
            game.information_state_tensor_size
            if self._has_information_state
            else game.observation_tensor_size
        )
        try:
            size = measure()
        except pyspiel.SpielError as error:
            raise InputError(f"{game} has no tensors after all: {error} Choose another.") from None
        self._options = game.num_distinct_actions()
        self._draws_itself = kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC and (
            _with_seed(kind.short_name, game.get_parameters(), -2) != game.get_parameters()
        )
        setattr(self, MAX_STEPS_ATTRIBUTE, game.max_game_length())
        self.possible_agents = [f"player_{number}" for number in range(game.num_players())]
        self.observation_spaces = dict.fromkeys(
            self.possible_agents, spaces.Box(-np.inf, np.inf, (size,))
        )
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(self._options))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        game = self.game
        if self._draws_itself:  # Such a game's only seed is among its parameters.
            name, own_seed = game.get_type().short_name, int(self.np_random.integers(1, 2**31))
            game = pyspiel.load_game(name, _with_seed(name, game.get_parameters(), own_seed))
        self.state, self._returns = game.new_initial_state(), [0.0] * len(self.possible_agents)
        return self._next_turn()

    def step(self, action: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        state, agents = self.state, self.possible_agents
        if state.is_simultaneous_node():
            state.apply_actions([int(action.get(a, pyspiel.INVALID_ACTION)) for a in agents])
        elif action:
            state.apply_action(int(action[agents[state.current_player()]]))
        observations, infos = self._next_turn()
        before, self._returns = self._returns, state.returns()
        rewards = {a: now - was for a, now, was in zip(agents, self._returns, before, strict=True)}
        return observations, rewards, state.is_terminal(), False, infos

    def observe(self, state: Any, player: int) -> Floats:
        tensor_of = (
            state.information_state_tensor
            if self._has_information_state
            else state.observation_tensor
        )
        return np.array(tensor_of(player), np.float32)

    def _next_turn(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Play chance nodes, then return the movers' observations, and infos with their masks."""
        state = self.state
        while state.is_chance_node():
            outcomes, probabilities = zip(*state.chance_outcomes(), strict=True)
            bounds = np.cumsum(probabilities)
            state.apply_action(outcomes[bounds.searchsorted(self.np_random.random() * bounds[-1])])
        over, player = state.is_terminal(), state.current_player()
        observations, infos = {}, {}
        for number, agent in enumerate(self.possible_agents):
            legal = state.legal_actions(number) if player < 0 or player == number else ()
            if legal or over:
                observations[agent] = self.observe(state, number)
                infos[agent] = {MASK_KEY: np.zeros(self._options, bool)}
                infos[agent][MASK_KEY][list(legal)] = True
        return observations, infos
