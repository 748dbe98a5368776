"""Plays OpenSpiel's bots and agents, which read the game's own state."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyspiel

from sparring.protocols.errors import InputError


class SpielBot:
    """A `pyspiel.Bot`, called as by OpenSpiel's `evaluate_bots`."""

    def __init__(self, bot: Any) -> None:
        self.bot = bot
        self._is_compiled = type(bot).__module__ == "pyspiel"
        self._listens = self._is_compiled or any(
            _overrides(bot, name) for name in ("inform_action", "inform_actions")
        )

    def reset(self, spiel_state: Any) -> None:
        self._told = spiel_state.get_game().new_initial_state()  # as far as the bot has heard
        if _overrides(self.bot, "restart_at") and not self._is_compiled:
            self.bot.restart_at(self._told.clone())
        else:
            self.bot.restart()

    def act(self, observation: Any, spiel_state: Any, player_id: int) -> Any:
        self.end_episode(spiel_state, player_id)
        return self.bot.step(spiel_state)

    def end_episode(self, spiel_state: Any, player_id: int) -> None:
        """Tell the bot of the others' moves and of chance's, each in the state before it."""
        if not self._listens:
            return
        state, game = self._told, spiel_state.get_game()
        if game.get_type().chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
            if self._is_compiled:
                return
            raise InputError(
                f"{type(self.bot).__name__} has inform_action, but {game} hides its random events, "
                "so they cannot be told. Let it read the state that step is given."
            )
        actions = spiel_state.history()[len(state.history()) :]
        while actions:
            if state.is_simultaneous_node():
                joint, actions = actions[: game.num_players()], actions[game.num_players() :]
                self.bot.inform_actions(state, joint)
                state.apply_actions(joint)
                continue
            if state.current_player() != player_id:
                self.bot.inform_action(state, state.current_player(), actions[0])
            state.apply_action(actions.pop(0))


class RestartedBot:
    """A compiled bot that plays all of a seat's games, and is restarted at each move's state.

    Its generator is out of reach. A new bot for each trial would draw the same numbers in each.
    """

    def __init__(self, bot: Any) -> None:
        self.bot = bot

    def act(self, observation: Any, spiel_state: Any) -> Any:
        self.bot.restart_at(spiel_state)
        return self.bot.step(spiel_state)


def can_restart_anywhere(bot: Any, game: Any) -> bool:
    with suppress(pyspiel.SpielError):
        bot.restart_at(game.new_initial_state())
        return True
    return False


class TimeStepAgent:
    """An `rl_agent.AbstractAgent`, called as in an evaluation. It is shown its own seat alone."""

    def __init__(self, bot: Any) -> None:
        from open_spiel.python import rl_environment

        self.bot, self._environment = bot, rl_environment

    def act(
        self, observation: Any, spiel_state: Any, player_id: int, reward: float, episode_start: Any
    ) -> Any:
        kinds = self._environment.StepType
        kind = kinds.FIRST if episode_start[0] and not spiel_state.move_number() else kinds.MID
        return self._step(observation, spiel_state, player_id, reward, kind).action

    def end_episode(
        self, observation: Any, spiel_state: Any, player_id: int, reward: float
    ) -> None:
        self._step(observation, spiel_state, player_id, reward, self._environment.StepType.LAST)

    def _step(self, observation: Any, state: Any, player: int, reward: float, kind: Any) -> Any:
        def own(value: object, others: object) -> list[object]:
            return [value if seat == player else others for seat in range(state.num_players())]

        seen = {
            "info_state": own(np.asarray(observation).tolist(), []),
            "legal_actions": own(state.legal_actions(player), []),
            "current_player": state.current_player(),
            "serialized_state": [],
        }
        discounts = [float(not kind.last())] * state.num_players()
        rewards = (None, None) if kind.first() else (own(reward, 0.0), discounts)
        return self.bot.step(self._environment.TimeStep(seen, *rewards, kind), is_evaluation=True)


def rollout_evaluator(rng: np.random.Generator) -> Any:
    """Return the evaluator that OpenSpiel's examples give to `MCTSBot`: one random rollout."""
    from open_spiel.python.algorithms.mcts import RandomRolloutEvaluator

    return RandomRolloutEvaluator(1, np.random.RandomState(rng.integers(2**31)))


def _overrides(bot: Any, method: str) -> bool:
    kinds = type(bot).__mro__
    return any(method in vars(kind) for kind in kinds if kind.__module__ != "pyspiel")
