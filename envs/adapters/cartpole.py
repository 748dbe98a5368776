"""CartPole through Gymnasium's own NumPy form, which steps all games in one call.

This is the path of `--no-twin`, and of the runs that were stored before there were twins.

The vector API restarts a game only by stepping all the others, whereas a batch must restart any
game at any time. So this writes the start states itself, which takes knowledge of the game.
"""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.spaces import SeatCodec
from envs.game import View
from protocols.arrays import Bools, Ints, Seeds
from protocols.specs import GameSpec


class CartPoleBatch(AdaptedBatch):
    def __init__(
        self, spec: GameSpec, codec: SeatCodec, env: CartPoleVectorEnv, limits: Limits
    ) -> None:
        super().__init__(spec, [codec], View(spec, env.num_envs), limits)
        self.env: Any = env
        env.reset(seed=0)  # Games that are unstarted or over are stepped too, and ignored.

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        env = self.env
        # Each of the four coordinates is uniform, as in the game's reset, from 16 bits of the seed.
        uniform = np.ascontiguousarray(seeds).view(np.uint16).reshape(-1, 4) / 2**16
        self.obs[0, games] = start = env.low + (env.high - env.low) * uniform
        env.state[:, games] = start.T
        env.steps[games] = 0
        env.prev_done[games] = False
        self.view.turn[0, games] = True

    def _step(self, playing: Bools) -> None:
        view = self.view
        obs, reward, terminated, truncated, _ = self.env.step(view.action[0, :, 0].astype(np.int64))
        np.copyto(self.obs[0], obs, where=playing[:, None])
        view.reward[0] += reward * playing
        alive = playing & ~terminated
        view.truncated[0] |= alive & truncated
        view.turn[0] = alive & ~truncated
