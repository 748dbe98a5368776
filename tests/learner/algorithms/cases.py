"""Small set-ups that cover every algorithm, encoder and term. Each is played once for all tests."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.transitions import find_transitions
from sparring.protocols.registries import LOSS_TERMS, REWARD_TERMS
from tests.support import TINY_KUHN, lively_weights, make_plan, play, tensors

EXAMPLES = Path(__file__).parents[3] / "examples/extending"
USER_ENCODER = f"{EXAMPLES}/last_entry.py:LastEntry"
USER_LOSS, USER_REWARD = f"{EXAMPLES}/terms.py:GuessReward", f"{EXAMPLES}/terms.py:Boldness"
SCHEDULE = Schedule(learning_rate=1e-3, entropy_weight=0, bonus_weight=0, warming_up=False)

SEGMENTS = {"segment_length": 3}
EVERY_TERM = {f"{name}_weight": 1 for name in {*LOSS_TERMS, *REWARD_TERMS} - {"private_goals"}}
EVERY_TERM["ensemble"] = "population"  # That turns the private goals on.
NO_OWN_VIEW = {"self_action_mode": False, "self_obs_mode": False}
CARTPOLE = {"game": "CartPole-v1", "segment_length": 20, "games_per_shard": 4}


def toy(name, **settings):
    """Return the settings for a game of tests/games.py. The last two spare it the slow check."""
    return {"game": f"tests.games:{name}", "levels": {}, "one_copy": False} | settings


TOLLS = toy("Tolls", history_size=3, games_per_shard=3)
TEAM = toy("EarlyExit", games_per_shard=4)

ENCODER_CASES = {
    "none": TINY_KUHN | {"encoder": "none"},
    "stack": TINY_KUHN | SEGMENTS | {"encoder": "stack"},
    "mean": TINY_KUHN | {"encoder": "mean"},
    "gru": TINY_KUHN | SEGMENTS | {"encoder": "gru", "gradient_span": 2},
    "multiscale": TINY_KUHN | SEGMENTS | {"encoder": "multiscale"},
    "recall": TINY_KUHN | SEGMENTS | {"encoder": "recall"},
    "forecast": TINY_KUHN | SEGMENTS | {"encoder": "forecast"},
    "user's own": TINY_KUHN
    | SEGMENTS
    | {"encoder": USER_ENCODER, "loss_terms": [USER_LOSS], "reward_terms": [USER_REWARD]},
}
ALGORITHM_CASES = {
    "appo": CARTPOLE | {"algo": "appo"},
    "impala": CARTPOLE | {"algo": "impala", "clip_c": 0.9},
    "ppo": CARTPOLE | {"algo": "ppo", "prediction_weight": 1},
    "a2c": TINY_KUHN | {"algo": "a2c"},
    "dqn": CARTPOLE | {"algo": "dqn"},
    "apex": CARTPOLE | {"algo": "apex"},
    "vdn": TEAM | {"algo": "vdn"},
    "qmix": TEAM | {"algo": "qmix", "sharing": "agent"},
}
FEATURE_CASES = {
    "every term": TINY_KUHN | EVERY_TERM | {"all_has_last_action": True},
    "magnet and barrier": TINY_KUHN | {"magnet_weight": 1, "barrier_weight": 1},
    "central critic": TEAM | {"central_critic": True},
    "lili": TINY_KUHN | SEGMENTS | {"baseline": "lili"},
    "implicit ensemble": TINY_KUHN | {"ensemble": "implicit"},
    "opponent's view": TINY_KUHN | NO_OWN_VIEW | {"encoder": "gru"},
    "reals": toy("Target", history_size=2, games_per_shard=4),
    "images": toy("Nested", history_size=2, games_per_shard=4),
}
# These vary only what goes into the policy, so they need not run on every device.
INPUT_CASES = {
    "mean in segments": TINY_KUHN | SEGMENTS | {"encoder": "mean"},
    "gru in whole trials": TINY_KUHN | {"encoder": "gru"},
    "lili in whole trials": TINY_KUHN | {"baseline": "lili"},
    "turns": TOLLS | SEGMENTS,
    "one episode": TOLLS | {"segment_length": 4, "use_meta_episode": False},
    "liam": TOLLS | {"baseline": "liam"},
    "opponent's action": TINY_KUHN | {"self_action_mode": False, "has_meta_time_step": True},
    "mean of the opponent's view": TINY_KUHN | NO_OWN_VIEW,
    "extra features": TINY_KUHN
    | {"all_has_all_time_steps": True, "all_has_rew_done": True, "all_has_last_action": True},
    "simple ensemble": TINY_KUHN | {"ensemble": "simple"},
    "masks": toy("Masked", games_per_shard=4),
    "both seats": {"game": "classic/leduc_holdem-v4", "history_size": 4, "segment_length": 2}
    | {"games_per_shard": 4},
}
DEVICE_CASES = ENCODER_CASES | ALGORITHM_CASES | FEATURE_CASES
CASES = DEVICE_CASES | INPUT_CASES


class Played(NamedTuple):
    """A case's plan, its weights, and their rollouts. Tests must not change them."""

    plan: object
    weights: object
    rollouts: list

    @property
    def data(self):
        """The last update's trajectories, by policy."""
        return self.rollouts[-1].trajectories

    def settings(self, **changes):
        return replace(self.plan.settings, **changes)

    def torch_weights(self):
        """Return the same weights, marked so that the torch engine learns them."""
        specs = {
            name: replace(spec, settings=replace(spec.settings, fused=False))
            for name, spec in self.weights.specs.items()
        }
        return replace(self.weights, specs=specs)


@cache
def played(case):
    plan = make_plan(**CASES[case])
    weights = lively_weights(plan)
    updates = 4 if 0 < plan.settings.segment_length < 10 else 2
    return Played(plan, weights, play(plan, weights, updates))


def forward(plan, weights, data, value_rows=None):
    """Return the params, the minibatch and the outputs of the plan's only policy, on torch."""
    ((name, spec),) = plan.specs.items()
    params = tensors(weights.arrays[name])
    steps = find_transitions(data, plan.settings, plan.settings.across_episodes, 0)
    if value_rows is not None:
        steps = replace(steps, value_rows=value_rows)
    batch = Minibatch(data, steps, SCHEDULE, weights.arrays[name])
    return params, batch, Outputs(Policy(spec), params, batch)
