"""The base of the drivers, each of which steps one env and writes one column of a view."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.batch import MAX_REWARD, REWARD_REMEDY
from sparring.envs.adapters.info_metrics import EpisodeMetrics
from sparring.envs.adapters.own_generators import seeding_reset
from sparring.envs.adapters.wrappers import find_mask_getter
from sparring.envs.errors import ApiBreach
from sparring.envs.game import View
from sparring.envs.spaces.codec import FORMAT_ERRORS, MAPPING_TYPES, SeatCodec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.envs.spaces.observations import as_shape, from_tensor

SINGLE_AGENT = "agent"
ALL_AGENTS = "__all__"
RESET_RESULTS = ("observation", "info")
STEP_RESULTS = ("observation", "reward", "terminated", "truncated", "info")
NUMBERS = (float, int, np.generic)

Actions = Sequence[Sequence[float]]  # [S, A] as lists, whose items are far cheaper to read


class Seat:
    """One seat of one env: its cells in the view, and its latest observation and info."""

    def __init__(self, agent: Any, codec: SeatCodec, view: View, index: int, game: int) -> None:
        self.agent, self.codec, self.index, self.game = agent, codec, index, game
        self.obs_row = view.obs(codec.spec.observation)[index, game]  # [O]
        self.legal_row = view.legal[index, game, : codec.spec.action.options]  # [L]
        self.observation: Any = None
        self.info: Any = None
        self.ended = False
        self.get_mask: Callable[[], Any] | None = None  # if the mask is a method of the env
        self.metrics: EpisodeMetrics | None = None  # if the game has any
        self.decode = self._decode_row = codec.decoder()
        self._write = codec.layout.write
        self._floats, self._images = codec.spec.observation.split(self.obs_row)
        # An observation of this shape is copied straight to its row, which saves a call.
        is_row = codec.is_flat and codec.observation_space.shape == self.obs_row.shape
        self._shape = self.obs_row.shape if is_row else None
        self._masked = True  # whether its last turn had a mask, or it has had none yet
        # [B] each. A memoryview's single items cost a third of an array's.
        self._turn: Any = view.turn[index].data
        self._reward: Any = view.reward[index].data
        self._truncated: Any = view.truncated[index].data

    def give_turn(self, observation: Any, info: Any) -> None:
        """Write the observation and the mask to the view, and mark the seat as due to act."""
        if self.ended:
            raise ApiBreach(
                f"{self.agent} is back in play after it ended. Keep it alive while it is away, "
                "or let it return under a new name."
            )
        if self.get_mask and self.codec.mask(observation, info) is None:
            mask = self.own_mask(self.get_mask())
            info = {**info, MASK_KEY: mask} if isinstance(info, MAPPING_TYPES) else {MASK_KEY: mask}
        self.observation, self.info = observation, info
        try:
            if type(observation) is np.ndarray and observation.shape == self._shape:
                self._floats[...] = observation
            else:
                self._write(observation, self._floats, self._images)
        except FORMAT_ERRORS:  # The codec's slower path converts it, or says what is wrong.
            self.codec.write_observation(observation, self.obs_row)
        if self._masked or info or self.codec.mask_in_observation:
            self._masked = self.codec.write_mask(observation, info, self.legal_row)
        if self.metrics and info:
            self.metrics.update(info)
        self._turn[self.game] = True

    def play_once(self, action: Any) -> None:
        """Let the seat's next move be `action`, whatever the view holds."""

        def decode(row: object) -> Any:
            self.decode = self._decode_row
            return action

        self.decode = decode

    def own_mask(self, masks: Any) -> Any:
        """Return this seat's mask if `masks` holds one for every agent, and else `masks` itself."""
        if isinstance(masks, Mapping):
            return masks.get(self.agent, masks)
        one_choice = len(self.codec.spec.action.choices) == 1
        if one_choice and np.iterable(masks) and all(np.iterable(mask) for mask in masks):
            return list(masks)[self.index]
        return masks

    def end(self, observation: Any, info: Any, terminated: Any, truncated: Any) -> None:
        """End the seat's episode. If `observation` is None, its last one is the terminal one."""
        self.ended = True
        if self.metrics and info:
            self.metrics.update(info)
        if observation is not None:
            self.observation, self.info = observation, info
            try:
                if type(observation) is np.ndarray and observation.shape == self._shape:
                    self._floats[...] = observation
                else:
                    self._write(observation, self._floats, self._images)
            except FORMAT_ERRORS:
                self.codec.write_observation(observation, self.obs_row)
        if truncated is not False and as_flag(truncated) and not as_flag(terminated):
            self._truncated[self.game] = True

    def check_reward(self, reward: Any) -> float:
        """Return the reward as a float. Raise ApiBreach unless it is one number of sane size."""
        try:
            amount = float(reward if isinstance(reward, NUMBERS) else as_shape(reward, ()).item())
        except (TypeError, ValueError, OverflowError):
            amount = np.nan
        if not -MAX_REWARD < amount < MAX_REWARD:
            raise ApiBreach(f"{self.agent}'s reward is {reward}. {REWARD_REMEDY}")
        return amount

    def add_reward(self, reward: Any) -> None:
        if type(reward) is not float or not -MAX_REWARD < reward < MAX_REWARD:
            reward = self.check_reward(reward)
        if reward:
            self._reward[self.game] += reward


class Seats(dict[Any, Seat]):
    """An env's seats, by agent."""

    def __missing__(self, agent: Any) -> Seat:
        raise ApiBreach(f"{agent!r} is not among possible_agents, {list(self)}. List it there.")


class Driver(ABC):
    """Steps one env. After `reset` or `step`, the episode is over unless a seat has a turn."""

    api: str

    def __init__(self, env: Any, seats: Seats, adapter_options: AdapterOptions) -> None:
        self.env, self.seats, self.adapter_options = env, seats, adapter_options
        self.started, self._raw_env = False, env.unwrapped
        # Games that set `self.agents = self.possible_agents` remove an ended agent from both lists.
        # So keep a copy, from which `reset` restores them.
        declared = inspect.getattr_static(self._raw_env, "possible_agents", None)
        self._possible_agents = list(declared) if isinstance(declared, list) else []
        is_class_attribute = "possible_agents" not in getattr(self._raw_env, "__dict__", ())
        if self._possible_agents and is_class_attribute:
            self._raw_env.possible_agents = list(self._possible_agents)

    @cached_property
    def _reset_env(self) -> Callable[..., Any]:
        return seeding_reset(self.env)

    def reset(self, seed: int) -> None:
        for seat in self.seats.values():
            seat.ended = False
            seat.observation = seat.info = None
            if seat.metrics:
                seat.metrics.clear()
        if self._possible_agents and len(self._raw_env.possible_agents) < len(
            self._possible_agents
        ):
            self._raw_env.possible_agents[:] = self._possible_agents
        results = self._reset_env(seed=seed)
        if not self.started:  # A game may set its mask's attribute only now.
            self.started = True
            for seat in self.seats.values():
                if seat.codec.spec.action.options and not seat.codec.mask_in_observation:
                    seat.get_mask = find_mask_getter(
                        self.env, self.adapter_options.action_mask, self._env_key(seat)
                    )
        self._after_reset(results)

    @abstractmethod
    def _after_reset(self, results: Any) -> None:
        """Give out the first turns, from what the env's `reset` returned."""

    @abstractmethod
    def step(self, actions: Actions) -> None:
        """Play the actions of the seats whose turn it is."""

    def truncate(self) -> None:
        """End the episode early, for every seat that is still in it."""
        for seat in self.seats.values():
            if not seat.ended and seat.observation is not None:
                seat.end(None, None, terminated=False, truncated=True)

    def _env_key(self, seat: Seat) -> Any:
        """Return the key by which the env's own methods know the seat."""
        return seat.agent

    def _add_rewards(self, rewards: Any) -> None:
        if not isinstance(rewards, MAPPING_TYPES):
            raise ApiBreach(f"The rewards are {rewards!r}. Return a dictionary of them, by agent.")
        seats = self.seats
        for agent, reward in rewards.items():
            if agent != ALL_AGENTS:
                seats[agent].add_reward(reward)

    def _info(self, seat: Seat, infos: Any) -> Any:
        """Return the seat's info, from infos by agent or from one info that all agents share."""
        if not isinstance(infos, MAPPING_TYPES):
            return infos[seat.index] if infos else None
        if seat.agent in infos:
            return infos[seat.agent]
        if not infos or not self.seats.keys().isdisjoint(infos):
            return None
        names = seat.codec.mask_names
        return {key: seat.own_mask(part) if key in names else part for key, part in infos.items()}

    def _flags_by_agent(self, flags: Any) -> Mapping[Any, Any]:
        """Expand terminations or truncations that are one flag, a list, or that use "__all__"."""
        if isinstance(flags, MAPPING_TYPES):
            ends_all = ALL_AGENTS in flags and as_flag(flags[ALL_AGENTS])
            return dict.fromkeys(self.seats, True) if ends_all else flags
        if np.iterable(flags := from_tensor(flags)) and len(each := list(flags)) == len(self.seats):
            return dict(zip(self.seats, each, strict=True))
        return dict.fromkeys(self.seats, as_flag(flags))


def as_flag(flag: Any) -> bool:
    """Return a termination or truncation as a boolean. Python would take `[False]` for true."""
    if flag is False or flag is True:
        return flag
    if flag is None or isinstance(flag, NUMBERS):
        return bool(flag)
    if isinstance(flag := from_tensor(flag), MAPPING_TYPES):
        flag = flag.get(ALL_AGENTS, list(flag.values()))
    if isinstance(flag, str) or not np.iterable(flag):
        parts = {flag if isinstance(flag, str) else bool(flag)}
    else:
        parts = set(map(as_flag, flag))
    if parts not in ({True}, {False}, set()):
        raise ApiBreach(f"An ending is {flag!r}. Give terminated and truncated as True or False.")
    return True in parts


def check_results(results: Any, names: tuple[str, ...]) -> Any:
    """Return the results if there is one for each name. Games of the older APIs fail this."""
    if not isinstance(results, (tuple, list)) or len(results) != len(names):
        method = "reset" if names is RESET_RESULTS else "step"
        raise ApiBreach(
            f"{method} returned something other than ({', '.join(names)}). Return those."
        )
    return results
