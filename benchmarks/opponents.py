"""Measures the league, a pool, and the ensembles.

python -m benchmarks.opponents [tictactoe] [leduc] [ensembles] [dqn_ensembles] --out runs/opponents
"""

import argparse
import time
from pathlib import Path
from typing import Any

import sparring
from sparring.learner.evaluation.adversary import exploit
from sparring.learner.evaluation.exploitability import exploitability
from sparring.learner.metrics.text import format_with_error
from sparring.learner.population.pool import make_pool

EXAMPLES = Path(__file__).parent.parent / "examples" / "opponents"
INLINE = {"actors": 0, "metrics_port": 0}  # One process, so that its CPU time is all there is.
MINIMAX_GAMES = 1000  # in each seat
LEDUC_POOL = {"seeds": 30, "stages": 1, "temperatures": 0.5, "cross_play_passes": 1}
FRESH_POOL = LEDUC_POOL | {"seed": 101, "seeds": 21, "held_out": 20}  # no seed of the first
LEDUC_PASSES = 200


def train(example: str, out: Path, **settings: Any) -> str:
    """Returns what the training cost."""
    began = time.process_time()
    summary = sparring.train(EXAMPLES / example, out=out, evaluators=0, **INLINE, **settings)
    if summary["stopped_by"] == "signal":
        raise KeyboardInterrupt
    return f"{summary['steps']:,} steps, {time.process_time() - began:.0f} CPU-s"


def reward(result: dict[str, Any]) -> str:
    return format_with_error(result["reward"], result["reward_stderr"])


def tictactoe(out: Path, seed: int) -> None:
    run = out / f"tictactoe-{seed}"
    print(f"tictactoe, seed {seed}: {train('tictactoe-league.yaml', run, seed=seed)}")
    for greedy in (False, True):
        result = sparring.test(run, test_pass=MINIMAX_GAMES, greedy=greedy)
        for side, mean in zip(("first", "second"), result["reward_per_opponent"], strict=True):
            lost = abs(mean)  # Minimax never loses, so every return is 0 or -1.
            error = (lost * (1 - lost) / MINIMAX_GAMES) ** 0.5
            print(f"  {'greedy' if greedy else 'sampled'}, {side}: lost {lost:.2%} ± {error:.2%}")


def leduc(out: Path, seed: int) -> None:
    pool, fresh = out / "leduc-pool", out / "fresh-pool"
    for folder, recipe in ((pool, LEDUC_POOL), (fresh, FRESH_POOL)):
        if not folder.exists():
            make_pool(EXAMPLES / "leduc-pool.yaml", out=folder, **recipe, **INLINE)
    for baseline in (None, "no-history"):
        run = out / f"leduc-{baseline or 'history'}-{seed}"
        cost = train("leduc.yaml", run, seed=seed, opponents=pool, baseline=baseline)
        held_out = sparring.test(run, test_pass=LEDUC_PASSES)
        strangers = sparring.test(run, opponents=f"{fresh}:test", test_pass=LEDUC_PASSES // 2)
        print(f"{run.name}: held out {reward(held_out)}, fresh {reward(strangers)} ({cost})")


def ensembles(out: Path, seed: int) -> None:
    for ensemble in ("single", "simple", "implicit"):
        run = out / f"kuhn-{ensemble}-{seed}"
        cost = train("kuhn-ensemble.yaml", run, seed=seed, ensemble=ensemble)
        result = exploit(run, EXAMPLES / "kuhn-adversary.yaml", seed=seed, **INLINE)
        print(f"{run.name}: adversary {reward(result)}, exact {result['exact']:.4f} ({cost})")


def dqn_ensembles(out: Path, seed: int) -> None:
    for ensemble in ("single", "simple", "implicit"):
        run, settings = out / f"kuhn-dqn-{ensemble}-{seed}", {"seed": seed, "ensemble": ensemble}
        cost = train("kuhn-ensemble-dqn.yaml", run, **settings)
        print(f"{run.name}: exact {exploitability(run)['exact']:.4f} ({cost})")


def main() -> None:
    parts = {part.__name__: part for part in (tictactoe, leduc, ensembles, dqn_ensembles)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (all)")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    for name in set(args.parts) - set(parts):
        parser.error(f"there is no part {name}")
    for name in args.parts or parts:
        for seed in args.seeds:
            parts[name](args.out, seed)


if __name__ == "__main__":
    main()
