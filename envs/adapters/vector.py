"""Gymnasium's `VectorEnv`. It has to honour `reset_mask`, by which its autoreset is forestalled."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.seeding import env_seed
from envs.adapters.spaces import MASK, SeatCodec
from envs.game import View
from protocols.arrays import Bools, Ints, Seeds
from protocols.errors import InputError, blame
from protocols.specs import GameSpec


class VectorBatch(AdaptedBatch):
    """A vector steps all its games at once, so those that are not in play go on unseen."""

    def __init__(self, spec: GameSpec, codec: SeatCodec, env: Any, limits: Limits) -> None:
        super().__init__(spec, [codec], env.num_envs, limits)
        self.env, self.codec, own = env, codec, View(spec, env.num_envs)
        self.rows, self.legal = own.obs(codec.spec.observation)[0], own.legal[0]  # the vector's
        self.spent = np.zeros(env.num_envs, bool)  # [B] has ended, and awaits a reset

    def close(self) -> None:
        self.env.close()

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        mask = np.full(len(self.spent), not self.view.turn.any())  # The unseen share their luck.
        mask[games] = True
        self._restart(mask, env_seed(int(seeds[0])))
        self.obs[0, games], self.view.legal[0, games] = self.rows[games], self.legal[games]
        self.view.turn[0, games] = True

    def _restart(self, mask: Bools, seed: int | None) -> None:
        before, options = self.rows.copy(), None if mask.all() else {"reset_mask": mask.copy()}
        with blame(f"The game {self.spec.name}"):
            self._read(*self.env.reset(seed=seed, options=options))
        if (before != self.rows)[~mask].any():
            raise InputError(
                f"{self.spec.name} ignores options['reset_mask']. Let reset start only the games "
                "that it marks, or return a single game, of which Sparring makes the batch."
            )
        self.spent &= ~mask

    def _step(self, playing: Bools) -> None:
        view, space = self.view, self.env.single_action_space
        if self.spent.any():
            self._restart(self.spent, None)
        flags = np.split(self.legal[~playing], np.cumsum(self.codec.spec.action.choices, 0, int), 1)
        for choice, legal in enumerate(flags[:-1]):
            view.action[0, ~playing, choice] = legal.argmax(1)
        actions: Any = create_empty_array(space, len(playing))
        actions = concatenate(space, list(map(self.codec.decode, view.action[0].tolist())), actions)
        with blame(f"The game {self.spec.name}"):
            obs, reward, terminated, truncated, info = self.env.step(actions)
        self._read(obs, info)
        self.spent = np.logical_or(terminated, truncated)
        self.obs[0, playing], view.legal[0] = self.rows[playing], self.legal
        for game in np.flatnonzero(playing & self.spent & ("final_obs" in info)):
            self.codec.write_observation(info["final_obs"][game], self.obs[0, game])
        view.reward[0] += np.where(playing, reward, 0)
        view.truncated[0] |= playing & self.spent & np.logical_not(terminated)
        view.turn[0] = playing & ~self.spent

    def _read(self, obs: Any, info: Any) -> None:
        masked = info.get(f"_{MASK}", np.full(len(self.rows), MASK in info))
        for game, seen in enumerate(iterate(self.env.observation_space, obs)):
            legal = {MASK: info[MASK][game] if masked[game] else self.legal[game].copy()}
            self.codec.write(seen, legal, self.rows[game], self.legal[game])
