"""Checks that the working tree trains bit for bit as a commit does.

    python -m benchmarks.same_weights [--commit COMMIT] [CASE ...]

Each case is a few very short commands. Every value that the commit writes or prints as JSON must
come out the same in the tree, `weights_sha256` included, apart from times. The tree may add keys.
A CASE may be a pattern, such as 'algo-*'. The commit's results are kept in ~/.cache/sparring.
"""

import argparse
import hashlib
import io
import json
import os
import platform
import shlex
import socketserver
import subprocess
import sys
import tarfile
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

TREE = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sparring", "same_weights")
LIBRARIES = {"gymnasium", "mpe2", "numba", "numpy", "pettingzoo", "pyarrow", "supersuit", "torch"}
# Besides times: what follows from timing, and the ends of intervals, which a better quantile moves.
IGNORED = {"fleets", "file", "low", "high"}

SMALL = (
    "--actors 0 --metrics-port 0 --device cpu --shards 2 --games-per-shard 4 --minibatches 2 "
    "--hidden 16 8 --history-width 8 --test-pass 2 --test-every 1B --checkpoint-every 1B"
)
TRAIN = f"train --out run {SMALL}"
KUHN = f"{TRAIN} --game kuhn --history-size 4 --steps 200 --warm-up-steps 30 --bonus-steps 300"
ADAM = f"{KUHN} --optimiser adam"
SELF_PLAY = f"{TRAIN} --game kuhn --seat player_0 player_1 --history-size 1 --steps 80"
CARTPOLE = f"{TRAIN} --game CartPole-v1 --segment-length 16 --steps 500"
PENDULUM = f"{TRAIN} --game Pendulum-v1 --horizon 10 --steps 300"
PREY = f"{TRAIN} --game predator-prey --horizon 8 --history-size 2 --steps 500"
RPS = f"{TRAIN} --game classic/rps-v2 --game-arg max_cycles=4 --steps 250"
LEAGUE = f"{TRAIN} --game kuhn --history-size 2 --opponents league --snapshot-every 2 --steps 150"
RECORD = "record run --out data --episodes 80 --actors 0 --json"
CLONE = "clone data --out clone --steps 400 --batch-size 64 --hidden 8 --device cpu --json"
BASELINES = ("no-history", "generalist", "liam", "liamx", "lili", "no-bonus", "no-identification")

# {examples} is the commit's folder on both sides: what users have copied must keep working.
CASES: dict[str, list[str]] = {
    "game-kuhn": [KUHN, "test run --json --greedy --test-episodes 6 --pop-oldest-episode"],
    "game-kitchen": [f"{TRAIN} --game kitchen --horizon 10 --history-size 2 --steps 600"],
    "game-predator-prey": [PREY],
    "game-roshambo": [f"{TRAIN} --game roshambo --horizon 30 --segment-length 10 --steps 400"],
    "game-parallel": [f"{TRAIN} --game mpe/simple_spread-v4 --game-arg max_cycles=5 --steps 400"],
    "game-two-policies": [
        f"{TRAIN} --game mpe/simple_speaker_listener-v4 --game-arg max_cycles=5 --steps 300"
    ],
    "game-turn-based": [
        f"{TRAIN} --game classic/tictactoe-v3 --seat player_1 --opponents random --steps 120"
    ],
    "game-cartpole": [CARTPOLE],
    "game-continuous": [PENDULUM],
    **{f"encoder-{x}": [f"{ADAM} --encoder {x}"] for x in ("none", "mean", "gru", "multiscale")},
    **{f"algo-{x}": [f"{CARTPOLE} --algo {x}"] for x in ("appo", "impala", "ppo", "a2c")},
    **{f"baseline-{x}": [f"{KUHN} --baseline {x}"] for x in BASELINES},
    **{
        f"bonus-{mode}": [f"{ADAM} --bonus-weight 2 --bonus-mode {mode}"]
        for mode in ("full", "diff", "max_full", "max_diff")
    },
    "bonus-entropy": [f"{ADAM} --bonus-weight 2 --bonus-type entropy --bonus-mode max_diff"],
    "bonus-alone": [f"{ADAM} --bonus-weight inf"],
    "reward-novelty": [f"{CARTPOLE} --novelty-weight 0.5"],
    "reward-habits": [f"{SELF_PLAY} --habit-weight 1"],
    "reward-change": [f"{PENDULUM} --reward-change-gain 5"],
    "reward-all": [f"{ADAM} --bonus-weight 2 --novelty-weight 1 --habit-weight 1 --reward-clip 1"],
    "losses-all": [
        f"{ADAM} --opponent-action-weight 1 --opponent-obs-weight 1 --dynamics-weight 1"
    ],
    "inputs": [
        f"{ADAM} --no-self-obs-mode --no-self-action-mode --has-meta-time-step "
        "--all-has-all-time-steps --all-has-rew-done --all-has-last-action"
    ],
    **{f"ensemble-{x}": [f"{SELF_PLAY} --ensemble {x}"] for x in ("simple", "implicit")},
    "soap": [f"{CARTPOLE} --optimiser soap"],
    "threads": [f"{KUHN} --learner-threads 2"],
    "lag": [f"{ADAM} --lag 3 --passes 2 --test-every 70"],
    **{
        f"segments-{x}": [f"{RPS} --history-size 3 --segment-length 5 --encoder {x}"]
        for x in ("mean", "gru", "multiscale")
    },
    "images": [
        f"{TRAIN} --game {{examples}}/games/pistonball.py:make --games-per-shard 1 --steps 70 "
        "--game-arg n_pistons=3 max_cycles=4 side=16 frames=2 --evaluators 0"
    ],
    "own-network": [f"{CARTPOLE} --network {{examples}}/own_network.py:Residual"],
    "own-opponent": [
        f"{RPS} --seat player_0 --opponents {{examples}}/rock.py:always_rock random "
        "--history-size 2"
    ],
    "league": [LEAGUE],
    "league-resume": [LEAGUE, "train --resume run --steps 250"],
    "pool": [
        f"pool --out pool {SMALL} --game kuhn --steps 60 --seeds 2 --stages 2 "
        "--cross-play-passes 4 --json",
        f"{KUHN} --opponents pool",
    ],
    "exploit": [KUHN, "exploit run --steps 150 --actors 0 --metrics-port 0 --hidden 8 --json"],
    "clone-discrete": [KUHN, RECORD, CLONE],
    "clone-continuous": [PENDULUM, RECORD, CLONE],
    "estimate": [KUHN, RECORD, "estimate run data --json"],
    "offline": [
        KUHN,
        RECORD,
        f"{KUHN} --out other --offline-data data --offline-evaluators 0 --offline-every 2",
    ],
    "resume": [KUHN, "train --resume run --steps 400"],
    "resume-segments": [CARTPOLE, "train --resume run --steps 900"],
    "repeat": [KUHN, "train run/settings.yaml --out again"],
    "start-from": [KUHN, f"{KUHN} --out next --start-from run --seed 2"],
    "frozen": [
        f"{RPS} --sharing agent",
        f"{RPS} --sharing agent --out next --frozen player_1=run --seed 2",
    ],
    "two-actors": [f"{KUHN} --actors 2 --evaluators 0"],
}

Result = dict[str, Any]  # by file or command, its JSON; or "error"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"cases: {' '.join(CASES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", default=["*"])
    parser.add_argument("--commit", default="HEAD", help="to compare with (HEAD)")
    arguments = parser.parse_args()
    for pattern in arguments.cases:
        if not any(fnmatch(name, pattern) for name in CASES):
            parser.error(f"No case matches {pattern}. --help lists them.")
    names = [name for name in CASES if any(fnmatch(name, p) for p in arguments.cases)]

    source = export(arguments.commit)
    kept = {name: source.with_name(f"{name}-{fingerprint(name)}.json") for name in names}
    if missing := [name for name in names if not kept[name].exists()]:
        print(f"Running {len(missing)} cases at {arguments.commit}, once.", flush=True)
        for name, result in results(source, source, missing):
            if "error" in result:
                print(f"{name} fails at {arguments.commit}:\n{result['error']}")
            else:
                kept[name].write_text(json.dumps(result))
        if not all(path.exists() for path in kept.values()):
            sys.exit(1)

    different = []
    print(f"{'case':<28}{'values':>6}  {arguments.commit[:8]:<10}{'tree':<10}")
    for name, result in results(TREE, source, names):
        theirs, ours = dict(values(json.loads(kept[name].read_text()))), dict(values(result))
        verdict = result.get("error") or difference(theirs, ours)
        different += [name] if verdict else []
        hashes = f"{last_hash(theirs):<10}{last_hash(ours):<10}"
        print(f"{name:<28}{len(theirs):>6}  {hashes}{verdict or 'same'}", flush=True)
    if different:
        sys.exit(f"{len(different)} of {len(names)} cases differ: {' '.join(different)}")
    print(f"All {len(names)} cases are the same.")


def export(commit: str) -> Path:
    """The commit's files. They stay, so that Numba compiles its games only once."""

    def git(*arguments: str) -> bytes:
        done = subprocess.run(["git", *arguments], cwd=TREE, stdout=subprocess.PIPE)
        return sys.exit(f"git cannot export {commit}.") if done.returncode else done.stdout

    source = CACHE / git("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip() / "files"
    if not source.exists():
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
            archive.extractall(source.with_suffix(".partial"), filter="data")
        source.with_suffix(".partial").rename(source)
    return source


def fingerprint(case: str) -> str:
    """Of what a case's bits depend on, besides the commit."""
    versions = {(name, found.version) for name in LIBRARIES for found in distributions(name=name)}
    facts = CASES[case], sorted(versions), sys.version, platform.node(), platform.machine()
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def results(root: Path, source: Path, names: list[str]) -> Iterator[tuple[str, Result]]:
    """Play the cases with the packages under `root`, all in one process."""
    environment = os.environ | {"PYTHONPATH": str(root), "OPENBLAS_NUM_THREADS": "1"}
    reader, writer = os.pipe()  # Games and Ray may print to standard output.
    command = [sys.executable, "-P", __file__, "--play", str(writer), str(source), *names]
    with tempfile.TemporaryDirectory() as scratch:
        side = subprocess.Popen(command, cwd=scratch, env=environment, pass_fds=[writer])
        os.close(writer)
        with side, os.fdopen(reader) as lines:
            yield from (json.loads(line) for line in lines)
    if side.returncode:
        sys.exit(f"The cases under {root} ended with status {side.returncode}.")


def values(item: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that should be the same, with the keys that lead to it."""
    if isinstance(item, dict):
        for key, part in item.items():
            if key not in IGNORED and not key.endswith("_s"):
                yield from values(part, f"{path} {key}")
    elif isinstance(item, list):
        yield f"{path} length", len(item)
        yield from values({str(index): part for index, part in enumerate(item)}, path)
    else:
        yield path, item


def difference(theirs: dict[str, Any], ours: dict[str, Any]) -> str:
    keys = [key for key in theirs if key not in ours or ours[key] != theirs[key]]
    if not keys:
        return ""
    first = keys[0]
    return f"{len(keys)} DIFFER, first{first}: {theirs[first]} -> {ours.get(first, 'missing')}"


def last_hash(found: dict[str, Any]) -> str:
    hashes = [value for key, value in found.items() if key.endswith("weights_sha256")]
    return hashes[-1][:8] if hashes else "-"


def play_all(descriptor: str, source: str, *names: str) -> None:
    """One side's process. It uses nothing but the command line, which every commit has."""
    # Each run would otherwise wait half a second for its metrics server to stop.
    socketserver.BaseServer.serve_forever.__defaults__ = (0.01,)
    with os.fdopen(int(descriptor), "w") as pipe:
        os.set_inheritable(pipe.fileno(), False)
        for name in names:
            Path(name).mkdir()
            with chdir(name):
                text = json.dumps([name, play(CASES[name], Path(source, "examples"))])
                print(text.replace(str(Path.cwd()), "."), file=pipe, flush=True)


def play(commands: list[str], examples: Path) -> Result:
    from learner.main import sparring  # noqa: TID251

    result: Result = {}
    for command in commands:
        words = [word.format(examples=examples) for word in shlex.split(command)]
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
            try:
                sparring(words)
            except SystemExit as ending:
                if ending.code and "incompetent" not in errors.getvalue():  # The pools are tiny.
                    return {"error": f"FAILED: sparring {command}\n{errors.getvalue()}"}
            except Exception:
                return {"error": f"FAILED: sparring {command}\n{traceback.format_exc()}"}
        if "--json" in words:
            result[words[0]] = json.loads(out.getvalue())
    return written() | result


def written() -> Result:
    """What the commands left in the working directory."""
    result: Result = {}
    for path in sorted(Path().rglob("*")):
        if path.suffix == ".jsonl":
            for row in map(json.loads, path.read_text().splitlines()):
                result.setdefault(f"{path} {row['kind']}", []).append(row)
        elif path.suffix == ".json" and path.parent.name != "tests":  # Named by absolute paths.
            result[str(path)] = json.loads(path.read_text())
        elif path.suffix == ".parquet":
            import pyarrow.parquet

            columns = pyarrow.parquet.read_table(path).to_pydict().items()
            result[str(path)] = {
                name: hashlib.sha256(repr(column).encode()).hexdigest() for name, column in columns
            }
    return result


if __name__ == "__main__":
    if sys.argv[1:2] == ["--play"]:
        play_all(*sys.argv[2:])
    else:
        main()
