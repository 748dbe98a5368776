"""Offline evaluation against known answers, and its speed and memory.

    python -m benchmarks.offline [speed] [cases] [kuhn] [cartpole]

Times are CPU seconds of one process, so they hold on a busy machine too.
"""

import argparse
import resource
import shutil
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import gymnasium
import numpy as np

import sparring
from sparring import clone, estimate, record
from sparring.envs.games.kuhn import rules, values
from sparring.envs.games.kuhn.game import Kuhn
from sparring.learner.config import stored
from sparring.learner.config.plan import plan_training
from sparring.learner.config.resolve import resolve
from sparring.learner.training.learners import initial_weights
from sparring.protocols.checkpoint import Checkpoint, checkpoint_path, write_checkpoint

IMPORTANCE = ("is", "pdis", "wis", "wpdis")
COVERED = ("pdis", "wpdis", "dr")
DATASETS, RANKED_DATASETS = 100, 10
FARTHEST = ("backwards", "sound")  # from the logged play, and judged on every dataset

# The chance of a bet with J, Q and K, then of a call with each.
KUHN_POLICIES = {
    "backwards": (0.9, 0.5, 0.1, 0.9, 0.5, 0.1),
    "timid": (0.1, 0.1, 0.1, 0.1, 0.1, 0.1),
    "uniform": (0.5, 0.5, 0.5, 0.5, 0.5, 0.5),
    "fair": (0.4, 0.4, 0.7, 0.25, 0.5, 0.75),
    "sound": (0.2, 0.05, 0.7, 0.02, 0.6, 0.98),
}


class Delayed(gymnasium.Env):
    """The last step pays 1 if the first action was 1. Only the clock is in sight."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.int8)

    def __init__(self, length=1):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return np.zeros(1, np.int8), {}

    def step(self, action):
        self.actions.append(action)
        over = len(self.actions) == self.length
        return np.ones(1, np.int8), float(over and self.actions[0]), over, False, {}


def tabular_run(path, sights, chances, **settings):
    """Save a policy that takes action 1 with chances[k] when it sees the bits sights[k]."""
    sights, chances = np.asarray(sights, float), np.asarray(chances, float)
    shape = {"history_size": 1, "hidden": [len(sights)], "seat_flags": []}
    plan = plan_training(resolve(None, shape | settings))
    stored.record_use(plan.settings)  # As training does, so that the run opens without --trust.
    weights = initial_weights(plan)
    for layers in weights.arrays.values():
        layers["actor.0.weight"][:] = 2 * sights.T - 1  # Unit k is 1 for sight k, and else 0.
        layers["actor.0.bias"][:] = 1 - sights.sum(1)
        layers["actor.1.weight"][:] = np.log([1 - chances, chances]).T
    write_checkpoint(checkpoint_path(path, 0), Checkpoint(asdict(plan.settings), weights))
    return path


def kuhn_run(path, chances):
    """A run that plays these six chances, and its exact value against the test pool."""
    stages, deals = [rules.START, rules.CHECK_BET], [0, 2, 4]  # a deal for each card
    sights = rules.OBSERVATIONS[0][stages][:, deals].reshape(6, -1)
    strategy, game = np.zeros((rules.STAGES, 3)), Kuhn()
    strategy[stages] = np.reshape(chances, (2, 3))
    pool = [values.scripted_strategy(*game.script(text, 1)) for text in game.pools["test"]]
    truth = np.mean([values.expected_return(strategy, other) for other in pool])
    return tabular_run(path, sights, chances, game="kuhn"), truth


def show(estimates):
    return "  ".join(
        f"{name} {e['value']:.3f} [{e['low']:.3f}, {e['high']:.3f}]"
        for name, e in estimates.items()
    )


def cases(work):
    """Goal: every estimate within three standard errors of the truth, or within 0.02."""
    for number, (length, truth) in enumerate([(1, 0.9), (1, 0.1), (2, 0.9)]):
        game = {"game": f"{__file__}:Delayed", "game_args": {"length": length}}
        run = tabular_run(work / f"run-{number}", [[0], [1]], [truth, truth], **game)
        data = record("random", work / f"data-{number}", episodes=4000, actors=0, **game)["data"]
        print(f"{length} step(s), truth {truth}")
        for name, e in estimate(run, data)["estimates"].items():
            error, miss = (e["high"] - e["low"]) / 3.92, abs(e["value"] - truth)
            verdict = "met" if miss <= max(3 * error, 0.02) else "MISSED"
            print(f"  {name:6}{e['value']:.4f} ± {error:.4f}  {verdict}")


def kuhn(work):
    """Goal: at least 90 of 100 intervals cover the truth, and five policies are ranked rightly."""
    runs = {name: kuhn_run(work / name, chances) for name, chances in KUHN_POLICIES.items()}
    found = {name: [] for name in runs}  # [datasets, estimators, value/low/high]
    for seed in range(DATASETS):
        data = work / f"data-{seed}"
        record("random", data, game="kuhn", history_size=1, episodes=4000, seed=seed, actors=0)
        for name in runs if seed < RANKED_DATASETS else FARTHEST:
            estimates = estimate(runs[name][0], data, estimators=COVERED)["estimates"].values()
            found[name].append([[e["value"], e["low"], e["high"]] for e in estimates])
    for name, (_, truth) in runs.items():
        value, low, high = np.transpose(found[name])
        covered = ((low <= truth) & (truth <= high)).sum(1)
        cells = (
            f"{estimator} {v.mean():+.4f} (sd {v.std(ddof=1):.4f}) covers {count}/{len(v)}"
            for estimator, v, count in zip(COVERED, value, covered, strict=True)
        )
        print(f"{name:10}truth {truth:+.4f}  {'  '.join(cells)}")
    value = np.array([rows[:RANKED_DATASETS] for rows in found.values()])[..., 0]
    order = np.argsort([truth for _, truth in runs.values()])
    ranked = (np.diff(value[order], axis=0) > 0).all(0).sum(0).tolist()
    print(f"Ranked rightly, of {RANKED_DATASETS}:", dict(zip(COVERED, ranked, strict=True)))


def cartpole(work):
    """Goal: a clone of a trained policy's logs earns 450."""
    teacher, lessons, held_out = work / "teacher", work / "lessons", work / "held-out"
    sparring.train(game="CartPole-v1", steps="300k", actors=0, evaluators=0, out=teacher)
    record(teacher, lessons, episodes=200, actors=0)
    record(teacher, held_out, episodes=200, seed=3, actors=0)
    clones = {work / "clone": {}, work / "hasty-clone": {"steps": 5000}}
    for run, settings in clones.items():
        clone(lessons, out=run, offline_data=held_out, offline_every=10**6, **settings)
    for run in (teacher, *clones):
        online, offline = sparring.test(run, seed=2), estimate(run, held_out)
        print(f"{run.name}: online {online['reward']:.1f} ± {online['reward_stderr']:.1f}")
        print(f"  {show(offline['estimates'])}")
        print(f"  effective sample size {offline['effective_sample_size']:.1f} of 200")


def speed(work):
    """Goal: 500,000 steps/s. Ten times the data takes at most 12 times as long, and under 1 GB."""
    plan = plan_training(resolve(None, {"history_size": 1}))
    run, million, copies = work / "run.ckpt", work / "million", work / "copies"
    write_checkpoint(run, Checkpoint(asdict(plan.settings), initial_weights(plan)))
    record("random", million, game="kuhn", episodes=802_000, actors=0)
    for number in range(10):
        shutil.copytree(million, copies / str(number))
    seconds = []
    tasks = [(million, IMPORTANCE), (copies, IMPORTANCE), (min(million.iterdir()), ("fqe", "dr"))]
    for data, names in tasks:
        began = time.process_time()
        steps = estimate(run, data, estimators=names)["steps"]
        seconds.append(time.process_time() - began)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{' '.join(names)}: {steps:,} steps in {seconds[-1]:.2f} CPU s, "
            f"{steps / seconds[-1]:,.0f} steps/s; the process has peaked at {peak_mb:.0f} MB"
        )
    print(f"Ten times the steps took {seconds[1] / seconds[0]:.1f} times as long")


def main():
    parts = {part.__name__: part for part in (speed, cases, kuhn, cartpole)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    for name in names:
        print(f"\n{name}. {parts[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as work:
            parts[name](Path(work))


if __name__ == "__main__":
    main()
