"""Gymnasium's `VectorEnv`. It has to honour `reset_mask`, by which its autoreset is forestalled."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from envs.adapters.batch import AdaptedBatch, Limits
from envs.adapters.errors import Breach, blamed
from envs.adapters.figures import Listener, Tally
from envs.adapters.masks import MASK, mask_getter
from envs.adapters.reading import Reading
from envs.adapters.seeding import env_seed
from envs.adapters.spaces import SeatCodec
from envs.game import View
from protocols.arrays import Bools, Ints, Seeds
from protocols.specs import GameSpec


class VectorBatch(AdaptedBatch):
    """A vector steps all its games at once, so those that are not in play go on unseen."""

    def __init__(
        self, spec: GameSpec, codec: SeatCodec, env: Any, limits: Limits, reading: Reading
    ) -> None:
        super().__init__(spec, [codec], View(spec, env.num_envs), limits)
        self.env, self.codec, own = env, codec, View(spec, env.num_envs)
        self.rows, self.legal = own.obs(codec.spec.observation)[0], own.legal[0]  # the vector's
        self.spent = np.zeros(env.num_envs, bool)  # [B] has ended, and awaits a reset
        self._mask_name, self._started = reading.action_mask, False
        self._ask_masks: Callable[[], Any] | None = None
        self._finals: dict[int, Any] = {}  # terminal observations that the vector has replaced
        rules = reading.statistics
        self._tallies = [Tally(rules) for _ in self.spent] if rules else []

    def _reset(self, games: Ints, seeds: Seeds) -> None:
        if not len(games):
            return
        # Games may share their luck, so at a fresh start the unseen ones must not remember either.
        mask = np.full(len(self.spent), not self.view.turn.any())
        mask[games] = True
        with self._blamed():
            self._restart(mask, env_seed(int(seeds[0])))
        self.obs[0, games], self.view.legal[0, games] = self.rows[games], self.legal[games]
        self.view.turn[0, games] = True
        for game in games.tolist() if self._tallies else ():
            self._tallies[game].clear()
            self._tallies[game].note(_share(self._info, game))

    def _restart(self, mask: Bools, seed: int | None) -> None:
        before, options = self.rows.copy(), None if mask.all() else {"reset_mask": mask.copy()}
        obs, info = self.env.reset(seed=seed, options=options)
        if not self._started:
            self._started, self._ask_masks = True, self._mask_getter()
        self._read(obs, info, mask)
        if (before != self.rows)[~mask].any():
            raise Breach(
                "It ignores options['reset_mask']. Let reset start only the games that this "
                "marks, or return a single game, of which Sparring makes the batch."
            )
        self.spent &= ~mask
        self._finals = {game: obs for game, obs in self._finals.items() if not mask[game]}

    def _step(self, playing: Bools) -> None:
        view = self.view
        with self._blamed():
            if self.spent.any():
                self._restart(self.spent, None)
            if not playing.all():
                ends = np.cumsum(self.codec.spec.action.choices, dtype=int)
                for choice, legal in enumerate(np.split(self.legal[~playing], ends, 1)[:-1]):
                    view.action[0, ~playing, choice] = legal.argmax(1)
            actions = self.codec.decode_many(view.action[0])
            obs, reward, terminated, truncated, info = self.env.step(actions)
            self._read(obs, info, np.ones_like(playing))
            self.spent = np.logical_or(terminated, truncated).reshape(playing.shape)
            self.obs[0, playing], view.legal[0] = self.rows[playing], self.legal
            self._show_endings(np.flatnonzero(playing & self.spent), info)
            view.reward[0] += np.where(playing, np.reshape(reward, playing.shape), 0)
            view.truncated[0] |= playing & self.spent & np.logical_not(terminated).ravel()
        view.turn[0] = playing & ~self.spent
        self._check_rewards()
        for game in playing.nonzero()[0].tolist() if self._tallies else ():
            own = _share(info, game)  # After a reset in the same step, the rest tells of that.
            self._tallies[game].note(own.get("final_info") or own)

    def _sum_up(self, game: int) -> None:
        self.view.statistics[game] = self._tallies[game].values

    def listen(self) -> None:
        self.listener = Listener(getattr(self.env.unwrapped, "envs", [self.env])[0])
        self._tallies = [self.listener] * len(self.spent)

    def _show_endings(self, games: Ints, info: Any) -> None:
        finals = info.get("final_obs", info.get("final_observation"))
        mode = self.env.metadata.get("autoreset_mode")
        if finals is None and len(games) and mode in (AutoresetMode.SAME_STEP, "SameStep"):
            raise Breach("It resets in the same step. Give the endings in info['final_obs'].")
        self._finals = {} if finals is None else {game: finals[game] for game in games.tolist()}
        for game, seen in self._finals.items():
            self.codec.write_observation(seen, self.obs[0, game])

    def _read(self, obs: Any, info: Any, news: Bools) -> None:
        """An info tells only of the games that were just reset or stepped, `news` [B]."""
        codec, self._obs_seen, self._info = self.codec, obs, info
        masks = self._ask_masks() if self._ask_masks else None
        for name in codec.mask_names:
            if name in info:
                masks, news = info[name], news & info.get(f"_{name}", True)
                break
        if masks is None and codec.is_flat:
            codec.write_many(obs, self.rows)
            return
        for game, seen in enumerate(iterate(self.env.observation_space, obs)):
            mask = masks[game] if masks is not None and news[game] else self.legal[game].copy()
            codec.write(seen, {MASK: mask}, self.rows[game], self.legal[game])

    def _mask_getter(self) -> Callable[[], Any] | None:
        """The vector's own, or else those of the single games that it holds."""
        if not self.codec.spec.action.options:
            return None
        singles = getattr(self.env.unwrapped, "envs", ())
        getters = list(filter(None, (mask_getter(env, self._mask_name) for env in singles)))
        if getters:
            return lambda: [getter() for getter in getters]
        return mask_getter(self.env, self._mask_name)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        seen = next(islice(iterate(self.env.observation_space, self._obs_seen), game, None))
        info = {key: part[game] for key, part in self._info.items() if type(part) is np.ndarray}
        if not self.legal[game].all():
            info[MASK] = self.legal[game].copy()
        return self._finals.get(game, seen), info

    def close(self) -> None:
        with blamed(self.spec.name) if self._started else suppress(Exception):
            self.env.close()


def _share(info: Mapping[Any, Any], game: int) -> dict[Any, Any]:
    """One game's part of a vector's info, in which `_key` marks the games that have `key`."""
    own = {}
    for key, part in info.items():
        marks = info.get(f"_{key}")
        if str(key).startswith(("_", "final_obs")) or not (marks is None or marks[game]):
            continue
        if isinstance(part, Mapping):
            own[key] = _share(part, game)
        elif isinstance(part, np.ndarray) and part.ndim and game < len(part):
            own[key] = part[game]
    return own
