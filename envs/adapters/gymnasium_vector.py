"""Batches over Gymnasium's `VectorEnv`.

The env must honour `options["reset_mask"]`: a batch resets ended games itself, before autoreset
would.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.batch import AdaptedBatch, StepLimits
from sparring.envs.adapters.info_metrics import EpisodeMetrics, MetricFinder
from sparring.envs.adapters.wrappers import find_mask_getter
from sparring.envs.errors import ApiBreach, blame_game
from sparring.envs.game import View
from sparring.envs.randomness import env_seed
from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.envs.spaces.observations import from_tensor
from sparring.protocols.arrays import Bools, Ints, Seeds
from sparring.protocols.specs import GameSpec


class VectorBatch(AdaptedBatch):
    """A vector env steps all its games at once, so those not in play go on and are ignored."""

    def __init__(
        self,
        spec: GameSpec,
        codec: SeatCodec,
        env: Any,
        limits: StepLimits,
        adapter_options: AdapterOptions,
    ) -> None:
        super().__init__(spec, [codec], View(spec, env.num_envs), limits)
        self.env, self.codec, own = env, codec, View(spec, env.num_envs)
        self.rows, self.legal = own.obs(codec.spec.observation)[0], own.legal[0]  # the env's own
        self.needs_reset = np.zeros(env.num_envs, bool)  # [B] has ended, and awaits a reset
        self._mask_name, self._started = adapter_options.action_mask, False
        self._get_masks: Callable[[], Any] | None = None
        self._final_obs: dict[int, Any] = {}  # terminal observations that autoreset replaced
        rules = adapter_options.statistics
        self._metrics = [EpisodeMetrics(rules) for _ in self.needs_reset] if rules else []

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        if not len(games):
            return
        # The games may share one generator. So when none is in play, reset the ignored ones too,
        # or their past would change the new episodes.
        mask = np.full(len(self.needs_reset), not self.view.turn.any())
        mask[games] = True
        with self._blame_game():
            self._restart(mask, env_seed(int(seeds[0])))
        self.obs[0, games], self.view.legal[0, games] = self.rows[games], self.legal[games]
        self.view.turn[0, games] = True
        for game in games.tolist() if self._metrics else ():
            self._metrics[game].clear()
            self._metrics[game].update(_info_of_game(self._info, game))

    def _restart(self, mask: Bools, seed: int | None) -> None:
        before, options = self.rows.copy(), None if mask.all() else {"reset_mask": mask.copy()}
        obs, info = self.env.reset(seed=seed, options=options)
        if not self._started:
            self._started, self._get_masks = True, self._find_mask_getter()
        self._read(obs, info, mask)
        if (before != self.rows)[~mask].any():
            raise ApiBreach(
                "It ignores options['reset_mask']. Let reset start only the games that this "
                "marks, or return a single game, of which Sparring makes the batch."
            )
        self.needs_reset &= ~mask
        self._final_obs = {game: obs for game, obs in self._final_obs.items() if not mask[game]}

    def _step(self, playing: Bools) -> None:
        view = self.view
        with self._blame_game():
            if self.needs_reset.any():
                self._restart(self.needs_reset, None)
            if not playing.all():
                ends = np.cumsum(self.codec.spec.action.choices, dtype=int)
                for choice, legal in enumerate(np.split(self.legal[~playing], ends, 1)[:-1]):
                    view.action[0, ~playing, choice] = legal.argmax(1)
            actions = self.codec.decode_many(view.action[0])
            obs, reward, terminated, truncated, info = map(from_tensor, self.env.step(actions))
            self._read(obs, info, np.ones_like(playing))
            self.needs_reset = np.logical_or(np.ravel(terminated), np.ravel(truncated))
            self.obs[0, playing], view.legal[0] = self.rows[playing], self.legal
            self._write_final_observations(np.flatnonzero(playing & self.needs_reset), info)
            view.reward[0] += np.where(playing, np.reshape(reward, playing.shape), 0)
            view.truncated[0] |= playing & self.needs_reset & np.logical_not(terminated).ravel()
        view.turn[0] = playing & ~self.needs_reset
        self._check_rewards()
        for game in playing.nonzero()[0].tolist() if self._metrics else ():
            # After a same-step autoreset, all but `final_info` belongs to the next episode.
            own = _info_of_game(info, game)
            self._metrics[game].update(own.get("final_info") or own)

    def _write_statistics(self, game: int) -> None:
        self.view.statistics[game] = self._metrics[game].values

    def start_finding_metrics(self) -> None:
        self.metric_finder = MetricFinder(getattr(self.env.unwrapped, "envs", [self.env])[0])
        self._metrics = [self.metric_finder] * len(self.needs_reset)

    def _write_final_observations(self, games: Ints, info: Any) -> None:
        final_obs = info.get("final_obs", info.get("final_observation"))
        mode = self.env.metadata.get("autoreset_mode")
        if final_obs is None and len(games) and mode in (AutoresetMode.SAME_STEP, "SameStep"):
            raise ApiBreach("It resets in the same step. Give the endings in info['final_obs'].")
        self._final_obs = (
            {} if final_obs is None else {game: final_obs[game] for game in games.tolist()}
        )
        for game, observation in self._final_obs.items():
            self.codec.write_observation(observation, self.obs[0, game])

    def _read(self, obs: Any, info: Any, updated: Bools) -> None:
        """Fill `rows` and `legal`. The info only covers the games that were just `updated` [B]."""
        codec, self._last_obs, self._info = self.codec, obs, info
        masks = self._get_masks() if self._get_masks else None
        for name in codec.mask_names:
            if name in info:
                masks, updated = info[name], updated & info.get(f"_{name}", True)
                break
        if masks is None and codec.is_flat:
            codec.write_many(obs, self.rows)
            return
        for game, observation in enumerate(iterate(self.env.observation_space, obs)):
            mask = masks[game] if masks is not None and updated[game] else self.legal[game].copy()
            codec.write(observation, {MASK_KEY: mask}, self.rows[game], self.legal[game])

    def _find_mask_getter(self) -> Callable[[], Any] | None:
        """Return a function that reads the masks from the single envs, or else from the vector."""
        if not self.codec.spec.action.options:
            return None
        singles = getattr(self.env.unwrapped, "envs", ())
        getters = list(filter(None, (find_mask_getter(env, self._mask_name) for env in singles)))
        if getters:
            return lambda: [getter() for getter in getters]
        return find_mask_getter(self.env, self._mask_name)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        observation = next(islice(iterate(self.env.observation_space, self._last_obs), game, None))
        info = {key: part[game] for key, part in self._info.items() if type(part) is np.ndarray}
        if not self.legal[game].all():
            info[MASK_KEY] = self.legal[game].copy()
        return self._final_obs.get(game, observation), info

    def close(self) -> None:
        with blame_game(self.spec.name) if self._started else suppress(Exception):
            self.env.close()


def _info_of_game(info: Mapping[Any, Any], game: int) -> dict[Any, Any]:
    """One game's part of a vector's info, in which `_key` marks the games that have `key`."""
    own = {}
    for key, part in info.items():
        marks = info.get(f"_{key}")
        if str(key).startswith(("_", "final_obs")) or not (marks is None or marks[game]):
            continue
        if isinstance(part, Mapping):
            own[key] = _info_of_game(part, game)
        elif isinstance(part, np.ndarray) and part.ndim and game < len(part):
            own[key] = part[game]
    return own


class CartPoleVectorBatch(AdaptedBatch):
    """CartPole with `--no-twin`, through Gymnasium's NumPy form that steps all games at once.

    The vector API restarts a game only by stepping all the others, whereas a batch must restart any
    game at any time. So this class writes the start states itself.
    """

    def __init__(
        self, spec: GameSpec, codec: SeatCodec, env: CartPoleVectorEnv, limits: StepLimits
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
