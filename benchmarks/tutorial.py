"""Runs the tutorial's experiment, for its table and for the README's picture.

python -m benchmarks.tutorial [--out FOLDER] [--save]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import sparring
from examples.tutorial.friends import Friend
from examples.tutorial.lunch import Lunch
from sparring.learner.evaluation.intervals import mean_over_runs
from sparring.learner.experiment.folder import read_run_test

from .figures import Table, add_save_flag, cpu_seconds

FILE = Path(__file__).parents[1] / "examples/tutorial/compare.yaml"
SEEDS = [1, 2, 3]
STRIDES = {"a regular": 0, "a friend who goes round": 1}


def one_trial(run: str, stride: int, lunches: int) -> dict[str, str]:
    """Return the cafés that the agent and a friend choose, as a digit for each lunch."""
    agent, env = sparring.load_agent(run, "ann", seed=0), Lunch()
    friend = Friend(np.random.default_rng(0))
    friend.stride = stride
    cafes = {"ann": "", "bob": ""}
    for _ in range(lunches):
        seen, _ = env.reset()
        actions = {"ann": agent.act(seen["ann"]), "bob": friend.act(seen["bob"])}
        agent.act(*(by_seat["ann"] for by_seat in env.step(actions)))
        cafes = {seat: cafes[seat] + str(actions[seat]) for seat in cafes}
    return {"agent": cafes["ann"], "stranger": cafes["bob"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", metavar="FOLDER", help="keep the runs here")
    add_save_flag(parser, "tutorial")
    args = parser.parse_args()
    means, curves, trials = (
        Table(args.save and args.save + part, heading, SEEDS)
        for part, heading in [("", "Method"), ("_curves", "Method"), ("_trials", "Stranger")]
    )
    with tempfile.TemporaryDirectory() as scratch:
        result = sparring.experiment(FILE, out=args.out or scratch, seeds=SEEDS, actors=0)
        for each in result["results"]:
            method = each["method"]
            runs = [run for run in result["runs"] if run["method"] == method]
            band = mean_over_runs(np.array([read_run_test(run)["cur_reward"] for run in runs]))
            points = [
                {"value": value, "low": low, "high": high}
                for value, low, high in zip(band.mean, band.low, band.high, strict=True)
            ]
            curves.save(method, {str(number): p for number, p in enumerate(points, 1)})
            cells = {"Reward": each["mean"], "First lunch": points[0], "Last lunch": points[-1]}
            means.save(method, cells)
            print(method, cells)
        for name, stride in STRIDES.items():
            trials.save(name, one_trial(result["runs"][0]["run"], stride, len(points)))
    print(f"{cpu_seconds():.0f} CPU seconds")


if __name__ == "__main__":
    main()
