"""Has a release write its folder under stored/. Add one for each release, and never edit one.

PYTHONPATH=CHECKOUT_OF_THE_RELEASE:. python -P -m tests.released.write COMMIT
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np

import sparring
from sparring.protocols.checkpoint import read_checkpoint
from tests.released import surface, using
from tests.released.using import STORED, TRIAL, output

# Many passes over a few games take tiny networks far from uniform play, and make history matter.
TINY = (
    "--actors 0 --evaluators 0 --metrics-port 0 --device cpu --shards 1 --hidden 6 "
    "--history-width 4 --passes 20 --minibatches 2 --lr 0.015 --clip-ratio 0.6 "
    "--checkpoint-every 1 --test-every 1B --test-pass 200"
)
KUHN = (
    f"{TINY} --game kuhn --games-per-shard 64 --history-size {TRIAL} --steps 900 --optimiser adam "
    "--final-entropy-weight 0.05 --identification-weight 0.1 --train-pool-size 3 --eval-pool-size 2"
)
BRIEF = f"{KUHN} --history-size 1 --steps 300"
# Wide updates, so that other random draws would lead to nearly the same policy.
UNFINISHED = (
    f"{KUHN} --games-per-shard 512 --steps 11k --lr 0.03 --passes 3 --keep-checkpoints 0 "
    "--mixed-trials 0 --final-entropy-weight 0.02 --clip-ratio 0.2"
)
RUNS = {
    "no-encoder": f"{KUHN} --encoder none",
    **{name: f"{KUHN} --encoder {name}" for name in ("mean", "gru", "multiscale")},
    **{name: f"{BRIEF} --ensemble {name} --ensemble-size 2" for name in ("simple", "implicit")},
    "pendulum": f"{TINY} --game Pendulum-v1 --horizon 10 --games-per-shard 8 --steps 240",
    "unfinished": f"{UNFINISHED} --optimiser soap",
    "league": f"{UNFINISHED} --opponents league --snapshot-every 2",
}
# One update more is enough to show that each of these resumes.
TEAM = f"{TINY} --game mpe/simple_spread-v4 --game-arg N=2 max_cycles=3 --games-per-shard 4"
REPLAY = "--steps 150 --replay-size 1024 --replay-ratio 8 --lr 0.001"
METHODS = {
    "recall": f"{KUHN} --encoder recall --recall-window 4",
    **{name: f"{BRIEF} --algo {name} --lr 0.05" for name in ("impala", "ppo", "a2c")},
    **{name: f"{BRIEF} --algo {name} {REPLAY}" for name in ("dqn", "apex")},
    **{name: f"{TEAM} --algo {name} {REPLAY}" for name in ("vdn", "qmix")},
    "central-critic": f"{TEAM} --central-critic --steps 60",
    "segments": f"{TINY} --game CartPole-v1 --games-per-shard 2 --segment-length 8 --steps 40",
    "validated": f"{BRIEF} --evaluators 1 --opponents kuhn:0,0 --validation-opponents kuhn:1,1",
}
EXPERIMENT = """\
games: [kuhn]
methods: {plain: {}}
seeds: 2
settings: {steps: 60, history_size: 2, hidden: [4], history_width: 4, test_pass: 2, shards: 1}
"""
CLONE = "--steps 900 --batch-size 16 --hidden 6 --history-width 4 --lr 0.03 --offline-every 1k"
STOPPED_AT = 2  # updates
SITUATIONS = 8  # for each episode of a trial


def write_runs():
    for name, flags in RUNS.items():
        output(f"train --out {name} {flags}")
    write_elsewhere("pool", f"pool {BRIEF} --seeds 2 --stages 1 --temperatures 0.5")
    output("record mean --out data --episodes 60 --actors 0")
    output(f"clone data --out clone {CLONE}")

    finished = {}
    for name in (*RUNS, "clone"):
        checkpoints = sorted(Path(name, "checkpoints").iterdir())
        kept = checkpoints[-1]
        if name in ("unfinished", "league"):  # Left as a crash would leave them.
            finished[name] = {"probabilities": likeliest(name), "test": tested(name)}
            finished[name]["summary"] = using.read_json(f"{name}/summary.json")
            Path(name, "summary.json").unlink()
            kept = checkpoints[STOPPED_AT]
        for path in set(checkpoints) - {kept}:
            path.unlink()
    shutil.rmtree("pool/runs")
    return finished


def write_others(runs):
    """Train each, keep its last checkpoint, and return how it plays."""
    found = {}
    for name, flags in runs.items():
        output(f"train --out {name} {flags}")
        for path in sorted(Path(name, "checkpoints").glob("update-*"))[:-1]:
            path.unlink()
        (policy, *_) = read_checkpoint(name).weights.specs.values()
        size = policy.seat.observation.floats
        found[name] = {"size": size, "reactions": using.reactions(name, size)}
    return found


def write_elsewhere(folder, line):
    """For a command that stores absolute paths, which should not be those of the checkout."""
    with tempfile.TemporaryDirectory() as scratch:
        with chdir(scratch):
            Path("experiment.yaml").write_text(EXPERIMENT)
            output(f"{line} --out {folder}")
        shutil.move(Path(scratch, folder), folder)


def write_experiment():
    Path("experiment.yaml").write_text(EXPERIMENT)
    write_elsewhere("experiment", "experiment experiment.yaml --actors 0")
    shutil.rmtree("experiment/report-figures")
    Path("experiment/report.html").unlink()
    for folder in Path("experiment").rglob("checkpoints"):
        for path in sorted(folder.iterdir())[:-1]:
            path.unlink()


def likeliest(run):
    """The mean probability of passing in the situations that come up most."""
    found, chosen = using.probabilities(run), []
    for episode in range(TRIAL):
        own = [name for name in found if name.startswith(f"{episode}:")]
        chosen += sorted(own, key=lambda name: -len(found[name]))[:SITUATIONS]
    return {name: round(float(np.mean(found[name])), 6) for name in chosen}


def tested(run):
    result = sparring.test(run, test_pass=2000)
    return {name: result[name] for name in ("reward", "reward_stderr")}


def expectations():
    ensembles = ["simple", "implicit"]
    plain = ["no-encoder", "mean", "gru", "multiscale", "unfinished", "league", "clone"]
    members = [str(path) for path in sorted(Path().glob("pool/*.ckpt"))]
    plain += [*members, "league/league/update-00000002.ckpt"]
    return {
        "probabilities": {run: likeliest(run) for run in plain + ensembles},
        "greedy": {run: using.greedy_actions(run, "data") for run in plain},
        "estimates": {run: using.estimates(run, "data") for run in plain},
        "tests": {run: tested(run) for run in ["mean", "gru", *ensembles]},
        "torques": using.torques("pendulum"),
    }


def main(commit):
    folder = STORED / commit
    if Path(sparring.__file__).is_relative_to(Path(__file__).parents[2]):
        sys.exit("This is the working tree. Put the release's checkout first in PYTHONPATH.")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        names = {
            part: {key: sorted(own) for key, own in find().items()}
            for part, find in surface.PARTS.items()
        }
    with chdir(folder), using.last_scrapes():
        with patch.object(Path, "absolute", lambda path: path):  # No file names this machine.
            finished, others = write_runs(), write_others(METHODS)
            write_experiment()
        expected = expectations() | {"finished": finished, "others": others}
        for tests in list(Path().glob("*/tests")):
            shutil.rmtree(tests)
        for lock in list(Path().rglob(".lock")):
            lock.unlink()
        Path("surface.json").write_text(json.dumps(names, indent=0) + "\n")
        Path("expected.json").write_text(json.dumps(expected, indent=0) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
