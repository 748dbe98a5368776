"""Sparring's speed beside RLlib's and beside the limit, and where its time goes."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.speed import limits
from benchmarks.speed.stopwatch import Command, command_seconds, measure
from sparring.learner.metrics.text import format_table

CORES = len(psutil.Process().cpu_affinity())
EQUAL = "--hidden 64 64 --history-width 64 --passes 1 --shards 2 --evaluators 0 --steps 1B"
LEDUC = "--game classic/leduc_holdem-v4 --seat player_0 --opponents random"
BLIND_KUHN = "--game kuhn --baseline no-history --optimiser adam"  # as RLlib trains it
PLAIN = "--no-twin --no-central-critic --optimiser adam"
WORK = {
    "simple_spread": f"--game mpe/simple_spread-v4 {PLAIN} --games-per-shard 64 --minibatches 1",
    "leduc": f"{LEDUC} {PLAIN} --games-per-shard 64 --segment-length 32 --minibatches 1",
    "cartpole": f"--game CartPole-v1 {PLAIN} --games-per-shard 512 --minibatches 4",
    "kuhn": f"{BLIND_KUHN} --games-per-shard 1024 --minibatches 40",
    "kitchen": "--game kitchen --warm-up-steps 0",
    "predator-prey": "--game predator-prey --encoder mean --warm-up-steps 0",
    # Equally wide shards, and equally large minibatches.
    "kuhn-history-100": "--game kuhn --history-size 100 --games-per-shard 128 --minibatches 8",
    "kuhn-history-1000": "--game kuhn --history-size 1000 --games-per-shard 128 --minibatches 80",
}
SOLVE = f"--game CartPole-v1 {PLAIN} --steps 600k --shards 2 --games-per-shard 128 --minibatches 4"
WITH_RLLIB = ("simple_spread", "leduc", "cartpole", "kuhn")


def compare(name: str, options: argparse.Namespace, folders: Iterator[Path]) -> dict[str, Any]:
    repeats, seconds = options.repeats, options.seconds

    def ours(run: Path, seconds: float, *flags: object) -> dict[str, float]:
        command = ["learner.main", *WORK[name].split(), *EQUAL.split(), *flags, "--out", run]
        return measure(Command(command, one_thread=True), run, seconds)

    # Alone on a core, a step's parts can be timed without the others' interruptions.
    inline = ours(inline_run := next(folders), seconds / 2, "--actors", 0)
    runs: dict[str, list[dict[str, float]]] = {"sparring": []}
    for seed in range(1, repeats + 1):
        runs["sparring"].append(ours(next(folders), seconds, "--seed", seed))
        if name in WITH_RLLIB and options.rllib:
            run = next(folders)
            peer = Command(["benchmarks.speed.rllib", name, run], options.rllib, one_thread=True)
            runs.setdefault("rllib", []).append(measure(peer, run, seconds))
    figures = ("steps_per_s", "first_update_s", "memory_mb", "busy_cores")
    result = {
        trainer: {figure: median(run[figure] for run in own) for figure in figures}
        for trainer, own in runs.items()
    }

    speed, busy = result["sparring"]["steps_per_s"], result["sparring"]["busy_cores"] / CORES
    rates = {"network": limits.network_rate(inline_run)}
    if name in limits.RAW_PLAY:
        rates["game"] = limits.rate(limits.RAW_PLAY[name]())
    bound = min(rates, key=rates.__getitem__)
    parts = {"game": "game_s", "inference": "inference_s", "learner": "learn_s"}
    shares = {part: inline[f"{key}_per_step"] * speed / CORES for part, key in parts.items()}
    shares |= {"transport": max(busy - sum(shares.values()), 0), "idle": max(1 - busy, 0)}
    limit = {"steps_per_s": CORES * rates[bound], "set_by": bound}
    if "rllib" in result:
        result["ratio"] = {key: result["sparring"][key] / result["rllib"][key] for key in figures}
    return result | {"limit": limit, "time": shares, "inline": inline, "runs": runs}


def commands(folders: Iterator[Path], repeats: int) -> dict[str, float]:
    def solve(seed: int) -> float:
        run = next(folders)
        flags = *SOLVE.split(), "--stop-reward", 450, "--seed", seed, "--out", run
        seconds = command_seconds("train", *flags)
        solved = json.loads((run / "summary.json").read_text())["test"]["reward"] >= 450
        return seconds if solved else float("inf")

    return {
        "help": median(command_seconds("--help") for _ in range(repeats)),
        "mistyped flag": median(command_seconds("train", "--stepz", 1) for _ in range(repeats)),
        "CartPole to 450": median(map(solve, range(1, repeats + 1))),
    }


def describe(results: dict[str, Any]) -> str:
    speeds, starts, times = [], [], []
    for name, result in results.items():
        ours, peer, limit = result["sparring"], result.get("rllib"), result["limit"]
        speed, most = ours["steps_per_s"], limit["steps_per_s"]
        beside = ["", ""]
        if peer:
            beside = [f"{peer['steps_per_s']:,.0f}", f"{result['ratio']['steps_per_s']:.1f}"]
        bound = f"{most:,.0f} ({limit['set_by']})"
        speeds.append([name, f"{speed:,.0f}", *beside, bound, f"{speed / most:.0%}"])
        cells = [
            f"{side[figure]:,.{digits}f}" if side else ""
            for figure, digits in (("first_update_s", 1), ("memory_mb", 0))
            for side in (ours, peer)
        ]
        starts.append([name, *cells])
        times.append([name, *(f"{share:.0%}" for share in result["time"].values())])
    return "\n\n".join(
        [
            format_table(["steps/s", "Sparring", "RLlib", "ratio", "limit", "share"], speeds),
            format_table(["", "first update, s", "RLlib", "memory, MB", "RLlib"], starts),
            format_table(["time", "game", "inference", "learner", "transport", "idle"], times),
        ]
    )
