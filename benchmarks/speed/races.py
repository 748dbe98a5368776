"""The races: in each, Sparring and a peer take turns at the same work."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed.stopwatch import ROOT, Command, cpu_seconds_of, measure, reach, running

Figures = dict[str, float]
Side = Callable[[Path, int], Figures]  # It is given a new folder and a seed.

JAX, RLLIB = (str(ROOT / f".venv-{name}/bin/python") for name in ("jax", "rllib"))
TIMED_S, LIMIT_S = 5, 300
SPREAD, SPREAD_MARK = "--game mpe/simple_spread-v4", -17.5
# The peers' networks, optimiser and passes. Each race adds their games and minibatches.
EQUAL = "--hidden 64 64 --passes 1 --optimiser adam --no-central-critic --evaluators 0 --steps 1B"
AS_JAX = f"{EQUAL} --shards 1 --games-per-shard 128 --actors 0"
AS_RLLIB = f"{EQUAL} --no-twin --shards 2 --games-per-shard 64 --minibatches 1"
SEEDS, SMALL_GAME, SMALL_STEPS = 12, "CartPole-v1", "100k"
SMALL_RUN = f"--game {SMALL_GAME} --steps {SMALL_STEPS} --evaluators 0 --actors 0"


@dataclass(frozen=True)
class Race:
    figure: str  # the key of the `Figures` that are compared
    ours: Side
    peer_name: str
    peer: Side
    needs: str | None = None  # the peer's Python


def training(flags: str, run: Path, seed: int, **options: object) -> Command:
    words = f"-m learner.main {flags} --seed {seed} --metrics-port 0".split()
    return Command([*words, "--out", run], **options)


def our_rate(flags: str, run: Path, seed: int, one_core: bool = False) -> Figures:
    return measure(training(flags, run, seed, one_core=one_core), run, TIMED_S)


def jax_rate(module: str, run: Path, seed: int) -> Figures:
    arguments = [*f"-m benchmarks.speed.{module}".split(), run, "--cache", run.parent / "xla"]
    # With more cores, its threads would spend CPU time on waiting for each other.
    return measure(Command([*arguments, "--seed", seed], JAX, one_core=True), run, TIMED_S)


def rllib_rate(game: str, run: Path, seed: int) -> Figures:
    threads = {"OMP_NUM_THREADS": "1"}
    command = Command(["-m", "benchmarks.speed.rllib", game, run], RLLIB, environment=threads)
    return measure(command, run, TIMED_S)


def launch(
    command: Callable[[Path, int, Path], Command], warm: bool, run: Path, seed: int
) -> Figures:
    """Time a `command`, which keeps what it compiles in the folder that it is given."""
    cache = run.parent / f"cache-{command.__name__}"
    if not warm:
        shutil.rmtree(cache, ignore_errors=True)
    elif not cache.exists():
        with running(command(first := run.with_suffix(".first"), seed, cache), first) as trainer:
            trainer.wait(30)
    return reach(command(run, seed, cache), run, "reward", SPREAD_MARK, LIMIT_S)


def our_spread(run: Path, seed: int, cache: Path) -> Command:
    return training(SPREAD, run, seed, environment={"NUMBA_CACHE_DIR": str(cache)})


def jax_spread(run: Path, seed: int, cache: Path) -> Command:
    program = ["-m", "benchmarks.speed.jax_ppo", "simple_spread"]
    return Command([*program, run, "--seed", seed, "--cache", cache], JAX)


def seeds_together(run: Path, seed: int) -> Figures:
    settings = {"steps": SMALL_STEPS, "evaluators": 0}
    design = {"games": [SMALL_GAME], "seeds": SEEDS, "settings": settings, "test": {"test_pass": 1}}
    (file := run.with_suffix(".yaml")).write_text(json.dumps(design))
    script = "from sparring.learner.main import sparring; sparring()"
    command = ["-c", script, "experiment", file, "--actors", 0, "--out", run]
    return {"cpu_s": cpu_seconds_of(Command(command), run)}


def seeds_apart(run: Path, seed: int) -> Figures:
    runs = {own: run.with_suffix(f".{own}") for own in range(1, 1 + SEEDS)}
    return {"cpu_s": sum(cpu_seconds_of(training(SMALL_RUN, x, s), x) for s, x in runs.items())}


def beside_jax(flags: str, module: str, name: str = "JAX PPO") -> Race:
    ours = partial(our_rate, f"{flags} {AS_JAX}")
    return Race("steps_per_cpu_s", ours, name, partial(jax_rate, module), JAX)


def beside_rllib(flags: str, game: str) -> Race:
    ours = partial(our_rate, f"{flags} {AS_RLLIB}")
    return Race("steps_per_s", ours, "RLlib's IMPALA", partial(rllib_rate, game), RLLIB)


def from_launch(warm: bool) -> Race:
    ours, peer = (partial(launch, command, warm) for command in (our_spread, jax_spread))
    return Race("reached_s", ours, "JAX PPO", peer, JAX)


def beside_one_core(flags: str) -> Race:
    alone = partial(our_rate, f"{flags} --actors 0", one_core=True)
    return Race("steps_per_s", partial(our_rate, flags), "Sparring on one core", alone)


LEDUC = "--game classic/leduc_holdem-v4 --seat player_0 --opponents random"
RACES = {
    "spread": beside_jax(f"{SPREAD} --segment-length 25 --minibatches 8", "jax_ppo simple_spread"),
    "cartpole": beside_jax(
        "--game CartPole-v1 --segment-length 32 --minibatches 4", "jax_ppo cartpole"
    ),
    "spread-with-history": beside_jax(
        f"{SPREAD} --opponents self --history-size 4 --minibatches 16",
        "jax_recurrent_ppo",
        "JAX PPO with a GRU",
    ),
    "spread-cold-start": from_launch(warm=False),
    "spread-warm-start": from_launch(warm=True),
    "spread-in-python": beside_rllib(f"{SPREAD} --segment-length 50", "simple_spread"),
    "leduc-in-python": beside_rllib(f"{LEDUC} --segment-length 32", "leduc"),
    "kuhn-on-all-cores": beside_one_core("--game kuhn"),
    "spread-on-all-cores": beside_one_core(f"{SPREAD} --steps 10M"),
    "connect-four-on-all-cores": beside_one_core("--game classic/connect_four-v3"),
    "twelve-seeds": Race("cpu_s", seeds_together, "twelve commands", seeds_apart),
}
