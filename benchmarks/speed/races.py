"""Sparring beside the JAX peer, beside its first release, and beside itself without actors."""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.speed.stopwatch import ROOT, Command, measure, reach, running
from sparring.learner.metrics.text import format_table

# The peer's networks and passes. Segments and minibatches below are as long as its too.
# Our updates hold eight times as many games, as the defaults of a long run do.
AS_JAX = (
    "--hidden 64 64 --encoder none --passes 1 --optimiser adam --shards 2 --games-per-shard 512 "
    "--no-central-critic --evaluators 0 --steps 1B"
)
SPREAD = "--game mpe/simple_spread-v4"
CHEAP = "{root}/benchmarks/speed/one_step.py"
BOTS = " ".join(f"{CHEAP}:{name}" for name in ("rock", "follower", "wary", "Cycler"))
ONE_STEP = f"--game {CHEAP}:OneStep --seat player --opponents {BOTS} --history-size 20"
RANDOM_PLAY = ("Foraging-8x8-2p-2f-coop-v3", "overcooked/cramped_room")

Figures = dict[str, float]
Side = Callable[[Path, int], Command]  # of the run's folder and seed


@dataclass(frozen=True)
class Race:
    flags: str  # all that `sparring train` is given
    rival: str  # release, inline, rllib, or the name of a game of the JAX peer's
    figure: str  # that is compared
    target: tuple[str, float] | None = None  # in an online test, for `reached_s`


RACES = {
    "spread-rate": Race(
        f"{SPREAD} {AS_JAX} --segment-length 25 --minibatches 64",
        "simple_spread",
        "steps_per_cpu_s",
    ),
    "cartpole-rate": Race(
        f"--game CartPole-v1 {AS_JAX} --segment-length 32 --minibatches 32",
        "cartpole",
        "steps_per_cpu_s",
    ),
    "spread-launch": Race(SPREAD, "simple_spread", "reached_s", ("reward", -17.5)),
    "one-step": Race(
        f"{ONE_STEP} --encoder mean --evaluators 0 --steps 3M", "release", "steps_per_cpu_s"
    ),
    "leduc-dqn": Race(
        "--game classic/leduc_holdem-v4 --seat player_0 --opponents random --algo dqn "
        "--optimiser adam --replay-ratio 8 --replay-size 50k --shards 2 --games-per-shard 128 "
        "--minibatches 8 --steps 1B --evaluators 0",
        "rllib",
        "steps_per_s",
    ),
    "kuhn-launch": Race("--game kuhn", "release", "reached_s", ("reward", 0.05)),
    "kitchen-launch": Race("--game kitchen", "release", "reached_s", ("success_rate", 0.69)),
    "kuhn-actors": Race("--game kuhn --evaluators 0 --actors 2", "inline", "steps_per_s"),
    "spread-actors": Race(
        f"{SPREAD} --steps 20M --evaluators 0 --actors 2", "inline", "steps_per_s"
    ),
}


def run_race(race: Race, options: argparse.Namespace, folders: Iterator[Path]) -> dict[str, Any]:
    """The sides take turns, so that a slow minute of the machine's falls on all alike."""
    sides = _sides(race, options)
    runs: dict[str, list[Figures]] = {name: [] for name in sides}
    for name in sides.keys() & {"Sparring", "release"} if race.target else ():
        with running(sides[name](run := next(folders), 0), run) as trainer:
            trainer.wait(1)  # which fills Numba's cache
    for seed in range(1, options.repeats + 1):
        for name, side in sides.items():
            command = side(run := next(folders), seed)
            if race.target:
                runs[name].append(reach(command, run, *race.target, options.limit))
            else:
                runs[name].append(measure(command, run, options.seconds))
    return _result(race.figure, runs) | {"flags": race.flags}


def _sides(race: Race, options: argparse.Namespace) -> dict[str, Side]:
    flags = [flag.format(root=ROOT) for flag in race.flags.split()]
    if options.inline and race.rival != "inline" and not race.target:
        flags += ["--actors", "0"]

    def ours(run: Path, seed: int, flags: list[str] = flags, checkout: Path = ROOT) -> Command:
        return Command(["learner.main", *flags, "--seed", seed, "--out", run], checkout=checkout)

    def jax(run: Path, seed: int) -> Command:
        # For a launch, the first side finds the cache empty, and fills it for the second.
        cache = run.parent / f"xla-{seed}" if race.target else options.out / "xla"
        peer = ["benchmarks.speed.jax_ppo", race.rival, run, "--seed", seed, "--cache", cache]
        # Its threads would spend CPU time on waiting for each other.
        return Command(peer, options.jax, one_core=not race.target)

    def rllib(run: Path, seed: int) -> Command:
        return Command(["benchmarks.speed.rllib", "leduc-dqn", run], options.rllib, one_thread=True)

    sides: dict[str, Side] = {"Sparring": ours}
    if race.rival == "inline":
        sides["--actors 0"] = partial(ours, flags=[*flags[:-1], "0"])
    elif race.rival == "release":
        sides |= {"release": partial(ours, checkout=options.release)} if options.release else {}
    elif race.rival == "rllib":
        sides |= {"RLlib": rllib} if options.rllib else {}
    elif options.jax:
        sides |= {"JAX": jax, "JAX, cache warm": jax} if race.target else {"JAX": jax}
    return sides


def random_play(repeats: int) -> dict[str, dict[str, Any]]:
    from benchmarks.game_speed import steps_per_cpu_second
    from sparring.actors.workers.games import open_game
    from sparring.learner.config.probe import survey_game
    from sparring.learner.config.resolve import resolve

    results = {}
    for name in RANDOM_PLAY:
        game = open_game(survey_game(resolve(None, {"game": name})))
        runs = [{"steps_per_cpu_s": steps_per_cpu_second(game, 256, 1)} for _ in range(repeats)]
        results[f"random play, {name}"] = _result("steps_per_cpu_s", {"Sparring": runs})
    return results


def _result(figure: str, runs: dict[str, list[Figures]]) -> dict[str, Any]:
    medians = {
        side: {key: median(run[key] for run in own) for key in own[0]} for side, own in runs.items()
    }
    ours = medians["Sparring"][figure]
    ratios = {side: ours / medians[side][figure] for side in medians if side != "Sparring"}
    return {"figure": figure, "medians": medians, "ratios": ratios, "runs": runs}


def describe(results: dict[str, dict[str, Any]]) -> str:
    """A ratio is Sparring's figure over that side's."""
    columns = {
        "steps_per_cpu_s": ("steps/CPU s", ",.0f"),
        "steps_per_s": ("steps/s", ",.0f"),
        "steps_per_update": ("steps/update", ",.0f"),
        "reached_s": ("s from launch", ".1f"),
        "best": ("best test", ".3g"),
        "memory_mb": ("peak MB", ",.0f"),
    }
    rows = []
    for name, result in results.items():
        for side, medians in result["medians"].items():
            cells = [_cell(medians.get(key), form) for key, (_, form) in columns.items()]
            ratio = result["ratios"].get(side)
            of = "" if ratio is None else f" in {columns[result['figure']][0]}"
            rows.append([name, side, *cells, _cell(ratio, ".2f") + of])
    return format_table(["", "", *(title for title, _ in columns.values()), "ratio"], rows)


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form) if math.isfinite(value) else "none"
