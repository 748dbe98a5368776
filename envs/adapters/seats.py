"""An env's agents as cells of a view."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envs.adapters.errors import Breach
from envs.adapters.masks import MASK
from envs.adapters.spaces import SeatCodec
from envs.game import View

LARGEST_REWARD = 1e15  # Far beyond any real scale, yet a return's square still fits a float32.
REWARD_REMEDY = f"Make every reward one finite number, smaller in size than {LARGEST_REWARD:.0e}."


class Seat:
    """One seat of one env: its places in the view, and what it saw last."""

    def __init__(self, agent: Any, codec: SeatCodec, view: View, index: int, game: int) -> None:
        self.agent, self.codec, self.view = agent, codec, view
        self.index = index
        self.cell = (index, game)
        self.obs_row = view.obs(codec.spec.observation)[index, game]  # [O]
        self.legal_row = view.legal[index, game, : codec.spec.action.options]  # [L]
        self.observation: Any = None
        self.info: Any = None
        self.ended = False
        self.ask_mask: Callable[[], Any] | None = None  # where the env has a method for that

    def give_turn(self, observation: Any, info: Any) -> None:
        if self.ended:
            raise Breach(
                f"{self.agent} is back in play after it ended. Keep it alive while it is away, "
                "or let it return under a new name."
            )
        if self.ask_mask and self.codec.mask(observation, info) is None:
            mask = self.own_share(self.ask_mask())
            info = {**info, MASK: mask} if isinstance(info, Mapping) else {MASK: mask}
        self.observation, self.info = observation, info
        self.codec.write(observation, info, self.obs_row, self.legal_row)
        self.view.turn[self.cell] = True

    def own_share(self, masks: Any) -> Any:
        """This seat's, if `masks` holds one for every agent."""
        if isinstance(masks, Mapping):
            return masks.get(self.agent, masks)
        one_choice = len(self.codec.spec.action.choices) == 1
        if one_choice and np.iterable(masks) and all(np.iterable(mask) for mask in masks):
            return list(masks)[self.index]
        return masks

    def end(self, observation: Any, info: Any, *, terminated: Any, truncated: Any) -> None:
        """Without a terminal observation, the seat's last one stands for it."""
        self.ended = True
        if observation is not None:
            self.observation, self.info = observation, info
            self.codec.write_observation(observation, self.obs_row)
        if truncated and not terminated:
            self.view.truncated[self.cell] = True

    def amount(self, reward: Any) -> float:
        try:
            amount = float(reward.item() if type(reward) is np.ndarray else reward)
        except (TypeError, ValueError, OverflowError):
            amount = np.nan
        if not -LARGEST_REWARD < amount < LARGEST_REWARD:
            raise Breach(f"{self.agent}'s reward is {reward}. {REWARD_REMEDY}")
        return amount

    def pay(self, reward: Any) -> None:
        if amount := self.amount(reward):
            self.view.reward[self.cell] += amount


class Seats(dict[Any, Seat]):
    """An env's seats, by agent."""

    def __missing__(self, agent: Any) -> Seat:
        raise Breach(f"{agent!r} is not among possible_agents, {list(self)}. List it there.")
