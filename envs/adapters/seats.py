"""An env's agents as cells of a view."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envs.adapters.errors import Breach
from envs.adapters.figures import Tally
from envs.adapters.masks import MASK
from envs.adapters.spaces import MISFITS, TABLES, SeatCodec
from envs.game import View

LARGEST_REWARD = 1e15  # Far beyond any real scale, yet a return's square still fits a float32.
REWARD_REMEDY = f"Make every reward one finite number, smaller in size than {LARGEST_REWARD:.0e}."


class Seat:
    """One seat of one env: its places in the view, and what it saw last."""

    def __init__(self, agent: Any, codec: SeatCodec, view: View, index: int, game: int) -> None:
        self.agent, self.codec, self.index, self.game = agent, codec, index, game
        self.obs_row = view.obs(codec.spec.observation)[index, game]  # [O]
        self.legal_row = view.legal[index, game, : codec.spec.action.options]  # [L]
        self.observation: Any = None
        self.info: Any = None
        self.ended = False
        self.ask_mask: Callable[[], Any] | None = None  # where the env has a method for that
        self.tally: Tally | None = None  # if the game has figures
        self.decode, self._write = codec.decoder(), codec.layout.write
        self._floats, self._images = codec.spec.observation.split(self.obs_row)
        # Of an observation that is its own row, which spares a call.
        is_row = codec.is_flat and codec.observation_space.shape == self.obs_row.shape
        self._shape = self.obs_row.shape if is_row else None
        self._masked = True  # whether its last turn had a mask, or it has had none yet
        # [B] each. A memoryview's single items cost a third of an array's.
        self._turn: Any = view.turn[index].data
        self._reward: Any = view.reward[index].data
        self._truncated: Any = view.truncated[index].data

    def give_turn(self, observation: Any, info: Any) -> None:
        if self.ended:
            raise Breach(
                f"{self.agent} is back in play after it ended. Keep it alive while it is away, "
                "or let it return under a new name."
            )
        if self.ask_mask and self.codec.mask(observation, info) is None:
            mask = self.own_share(self.ask_mask())
            info = {**info, MASK: mask} if isinstance(info, TABLES) else {MASK: mask}
        self.observation, self.info = observation, info
        try:
            if type(observation) is np.ndarray and observation.shape == self._shape:
                self._floats[...] = observation
            else:
                self._write(observation, self._floats, self._images)
        except MISFITS:  # The codec mends it, or says what is wrong.
            self.codec.write_observation(observation, self.obs_row)
        if self._masked or info or self.codec.mask_in_observation:
            self._masked = self.codec.write_mask(observation, info, self.legal_row)
        if self.tally and info:
            self.tally.note(info)
        self._turn[self.game] = True

    def own_share(self, masks: Any) -> Any:
        """This seat's, if `masks` holds one for every agent."""
        if isinstance(masks, Mapping):
            return masks.get(self.agent, masks)
        one_choice = len(self.codec.spec.action.choices) == 1
        if one_choice and np.iterable(masks) and all(np.iterable(mask) for mask in masks):
            return list(masks)[self.index]
        return masks

    def end(self, observation: Any, info: Any, terminated: Any, truncated: Any) -> None:
        """Without a terminal observation, the seat's last one stands for it."""
        self.ended = True
        if self.tally and info:
            self.tally.note(info)
        if observation is not None:
            self.observation, self.info = observation, info
            try:
                if type(observation) is np.ndarray and observation.shape == self._shape:
                    self._floats[...] = observation
                else:
                    self._write(observation, self._floats, self._images)
            except MISFITS:
                self.codec.write_observation(observation, self.obs_row)
        if truncated and not terminated:
            self._truncated[self.game] = True

    def amount(self, reward: Any) -> float:
        try:
            amount = float(reward.item() if type(reward) is np.ndarray else reward)
        except (TypeError, ValueError, OverflowError):
            amount = np.nan
        if not -LARGEST_REWARD < amount < LARGEST_REWARD:
            raise Breach(f"{self.agent}'s reward is {reward}. {REWARD_REMEDY}")
        return amount

    def pay(self, reward: Any) -> None:
        if type(reward) is not float or not -LARGEST_REWARD < reward < LARGEST_REWARD:
            reward = self.amount(reward)
        if reward:
            self._reward[self.game] += reward


class Seats(dict[Any, Seat]):
    """An env's seats, by agent."""

    def __missing__(self, agent: Any) -> Seat:
        raise Breach(f"{agent!r} is not among possible_agents, {list(self)}. List it there.")
