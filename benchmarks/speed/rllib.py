"""RLlib's IMPALA on one of the benchmark's games, with our networks and one pass.

python -m benchmarks.speed.rllib GAME FOLDER

It trains until SIGTERM and writes FOLDER/metrics.jsonl as `sparring train` does, so one stopwatch
serves both. Its steps are the rows that enter the loss: RLlib's own counters include padding.
"""

import json
import signal
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

from sparring.actors.fleet import connect

# Games in each of two runners, and steps in a fragment: the fastest found for RLlib on two cores.
SHAPES = {"simple_spread": (64, 50), "leduc": (64, 32)}


class FirstSeat(gymnasium.Env):
    """A turn-based game's first seat against random play. The mask ends the observation."""

    def __init__(self, game: pettingzoo.AECEnv) -> None:
        self.game, self.seat = game, game.possible_agents[0]
        self.action_space = game.action_space(self.seat)
        size = len(self.reset(seed=0)[0])
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        while True:  # Gymnasium has no episodes in which the seat never moves.
            self.game.reset(seed=seed)
            obs, _, over = self._next_turn()
            if not over:
                return obs, {}
            seed = None

    def step(self, action: int) -> tuple:
        self.game.step(int(action))
        return *self._next_turn(), False, {}

    def _next_turn(self) -> tuple[np.ndarray, float, bool]:
        for agent in self.game.agent_iter():
            obs, reward, over, *_ = self.game.last()
            legal = np.ones(self.action_space.n)
            if isinstance(obs, dict):
                obs, legal = obs["observation"], obs["action_mask"]
            if agent == self.seat:
                return np.append(obs, legal).astype(np.float32), float(reward), over
            self.game.step(None if over else int(self.np_random.choice(legal.nonzero()[0])))
        raise AssertionError("the seat always gets a last turn")


class Masking(DefaultPPOTorchRLModule):
    def _forward(self, batch: dict, **options: object) -> dict:
        return self._masked(batch, super()._forward(batch, **options))

    def _forward_train(self, batch: dict, **options: object) -> dict:
        return self._masked(batch, super()._forward_train(batch, **options))

    def _masked(self, batch: dict, outputs: dict) -> dict:
        illegal = batch[Columns.OBS][..., -int(self.action_space.n) :] == 0
        logits = outputs[Columns.ACTION_DIST_INPUTS].masked_fill(illegal, -1e9)
        return outputs | {Columns.ACTION_DIST_INPUTS: logits}


def simple_spread(_: object) -> ParallelPettingZooEnv:
    import mpe2  # noqa: F401  Registers the ids.

    return ParallelPettingZooEnv(pettingzoo.make("parallel", "mpe/simple_spread-v4"))


def note(metrics: Path, steps: int) -> None:
    with metrics.open("a") as file:
        print(
            json.dumps({"kind": "update", "steps": steps, "wall_s": time.perf_counter()}), file=file
        )


def configure(game: str, metrics: Path) -> IMPALAConfig:
    class Counting(IMPALATorchLearner):
        steps = 0

        def _update(self, batch: dict) -> tuple:
            result = super()._update(batch)
            self.steps += sum(int(part[Columns.LOSS_MASK].sum()) for part in batch.values())
            note(metrics, self.steps)
            return result

    games, fragment = SHAPES[game]
    config = (
        IMPALAConfig()
        .environment(game, disable_env_checking=True)
        .env_runners(
            num_env_runners=2,
            num_envs_per_env_runner=games,
            rollout_fragment_length=fragment,
            max_requests_in_flight_per_env_runner=2,
        )
        .learners(num_learners=0, learner_class=Counting)
        # Without the timeout, the driver spends a core on polling.
        .training(train_batch_size_per_learner=games * fragment, timeout_s_sampler_manager=0.02)
        .reporting(min_time_s_per_iteration=1)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], vf_share_layers=False))
    )
    register_env("simple_spread", simple_spread)
    register_env("leduc", lambda _: FirstSeat(pettingzoo.make("aec", "classic/leduc_holdem-v4")))
    if game == "simple_spread":
        config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_, **__: "all")
    if game == "leduc":
        config.rl_module(rl_module_spec=RLModuleSpec(module_class=Masking))
    return config


def main(game: str, folder: str) -> None:
    metrics = Path(folder, "metrics.jsonl")
    metrics.parent.mkdir(parents=True)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with connect(inline=False, address="local"):  # Our own Ray: on loopback, and quick to start.
        algorithm = configure(game, metrics).build_algo()
        while not stop.is_set():
            algorithm.train()
        algorithm.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
