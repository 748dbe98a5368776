"""The fault drill: train on a real `ray up` cluster while its nodes fail, and compare the weights.

    sudo .venv/bin/python deploy/drill/run.py [CASE ...]

Everything happens in namespaces of its own. See docs/clusters.md.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from hosts import CHECKOUT, HOME, DrillFailed, Host, boot_all, enter_namespaces, wait_for

TOOLS = ["unshare", "nsenter", "ip", "ss", "nft", "ssh", "/usr/sbin/sshd", "rsync", "tmux"]
CONFIG = f"{HOME}/cluster.yaml"
# Work for every node, and more steps than the faults take.
COMMON = {"shards": 4, "games_per_shard": 8, "minibatches": 2, "steps": "100M"}
CARTPOLE = {"game": "CartPole-v1", "segment_length": 16, "evaluators": 0}
CASES: dict[str, dict[str, object]] = {
    "kuhn": {"game": "kuhn"},
    "apex": CARTPOLE | {"algo": "apex", "replay_size": 20_000},
    "segments": CARTPOLE,
}
PAUSE_S = 0.2  # after each update on the cluster
LONGEST_STALL_S = 30
ACTOR = "ray::Host"
STARTED = time.monotonic()


def say(news: str) -> None:
    print(f"{time.monotonic() - STARTED:4.0f} s  {news}", flush=True)


def bring_up(laptop: Host, nodes: list[Host]) -> None:
    """Run `ray up` on the shipped file, without monitoring. One CPU a node makes all needed."""
    config = yaml.safe_load((CHECKOUT / "deploy" / "own-machines.yaml").read_text())
    config["auth"]["ssh_user"] = "root"
    del config["rsync_exclude"]  # What is compiled already serves these nodes too.
    for key in ("head_start_ray_commands", "worker_start_ray_commands"):
        config[key] = [
            f"{command} --num-cpus=1" if "ray start" in command else command
            for command in config[key]
            if "monitoring" not in command
        ]
    (laptop.home / "cluster.yaml").write_text(yaml.safe_dump(config))
    laptop.run(f"ray up --yes --disable-usage-stats {CONFIG}")
    wait_for("the workers to join", lambda: all(node.processes("raylet") for node in nodes))
    say("ray up brought up the head and both workers")


def check_ports(laptop: Host, node: Host) -> None:
    """Of all the ports that the node listens on, the laptop may reach only SSH."""
    listening = {line.split()[3].rpartition(":")[2] for line in node.run("ss -Hltn").splitlines()}
    knock = f"timeout 2 bash -c '</dev/tcp/{node.address}/{{0}}' && echo {{0}} &"
    reached = laptop.run(" ".join([*map(knock.format, listening), "wait"])).split()
    if reached != ["22"]:
        raise DrillFailed(f"The open ports of {node.name} are {reached}.")
    say(f"{node.name} listens on {len(listening)} ports, and only SSH is open")


def prepare(host: Host, case: str, actors: int, pause_s: float) -> str:
    """Make a folder for the case on `host`, and return the command that trains in it."""
    (host.home / case).mkdir()
    settings = COMMON | CASES[case] | {"actors": actors, "out": "run"}
    (host.home / case / "settings.json").write_text(json.dumps(settings))
    return f"cd ~/{case}; python ~/sparring/deploy/drill/paced.py settings.json {pause_s}"


class Training:
    """A run on the head, started from the laptop as the manual says."""

    def __init__(self, laptop: Host, head: Host, case: str) -> None:
        self.folder, command = head.home / case, prepare(head, case, 3, PAUSE_S)
        self._status, self._log = self.folder / "status", self.folder / "log"
        laptop.run(f"ray exec {CONFIG} --tmux '{command} &>log; echo $? >status'")

    def updates(self) -> list[dict[str, Any]]:
        metrics = self.folder / "run" / "metrics.jsonl"
        whole_lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
        return [row for row in map(json.loads, whole_lines) if row["kind"] == "update"]

    def has_ended(self) -> bool:
        status = self._status.read_text().strip() if self._status.exists() else ""
        if status not in ("", "0"):
            raise DrillFailed(f"Training ended with status {status}:\n{self._log.read_text()}")
        return status == "0"

    def until(self, what: str, condition: Callable[[], object]) -> None:
        wait_for(what, lambda: self.has_ended() or condition())
        if self.has_ended():
            raise DrillFailed(f"Training ended before {what}.")

    def until_it_advances(self) -> None:
        goal = len(self.updates()) + 10  # More than were under way.
        self.until("ten more updates", lambda: len(self.updates()) >= goal)

    def until_it_uses(self, node: Host) -> None:
        self.until(f"an actor worked on {node.name}", lambda: node.shows(ACTOR, f"{ACTOR}.run"))


def disturb(training: Training, one: Host, two: Host) -> None:
    """Kill one worker node, cut off the other, and bring both back while training goes on."""
    training.until_it_uses(one)
    training.until_it_uses(two)
    training.until_it_advances()
    one.kill()
    say("both workers had jobs; killed the first")
    training.until_it_advances()
    two.unplug()
    one.boot()
    say("training went on; cut off the second, and started the first again")
    training.until_it_advances()
    cut_off = set(two.processes(ACTOR))
    two.plug_in()
    say("training went on; healed the second")
    training.until("its old actors ended", lambda: cut_off.isdisjoint(two.processes(ACTOR)))
    training.until_it_uses(two)
    training.until_it_uses(one)
    training.until_it_advances()
    say("both workers have jobs again")


def weights_of(folder: Path) -> str:
    return json.loads((folder / "run" / "summary.json").read_text())["weights_sha256"]


def finish(training: Training, laptop: Host, case: str) -> None:
    """End the run, and repeat its updates on the laptop alone."""
    (training.folder / "last").write_text("0")
    wait_for("training to end", training.has_ended)
    rows = training.updates()
    stall_s = max(after["wall_s"] - before["wall_s"] for before, after in pairwise(rows))
    say(f"training ended after {len(rows)} updates; its longest stall was {stall_s:.1f} s")
    if stall_s > LONGEST_STALL_S:
        raise DrillFailed(f"That is over {LONGEST_STALL_S} s.")

    command = prepare(laptop, case, 0, 0)
    (laptop.home / case / "last").write_text(str(rows[-1]["update"]))
    laptop.run(f"export PYTHONPATH=~/sparring/src; {command}")
    disturbed, undisturbed = weights_of(training.folder), weights_of(laptop.home / case)
    if disturbed != undisturbed:
        raise DrillFailed(f"The weights are {disturbed}, but a local run gives {undisturbed}.")
    say(f"{case} passed: an undisturbed local run gives the same weights, {disturbed[:16]}")


def drill(folder: Path, cases: list[str]) -> None:
    laptop, head, one, two = boot_all(folder).values()
    bring_up(laptop, [head, one, two])
    # The head's copy of the code, in case the checkout changes meanwhile.
    shutil.copytree(head.home / "sparring", laptop.home / "sparring", symlinks=True)
    for case in cases:
        say(f"starting {case}")
        training = Training(laptop, head, case)
        if case == cases[0]:
            training.until_it_uses(one)
            check_ports(laptop, head)
            check_ports(laptop, one)
        disturb(training, one, two)
        finish(training, laptop, case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (all)")
    cases = list(dict.fromkeys(parser.parse_args().cases or CASES))
    if unknown := set(cases) - set(CASES):
        parser.error(f"There is no case {min(unknown)}. Choose among {', '.join(CASES)}.")
    if os.geteuid() != 0:
        sys.exit("The drill makes namespaces, so it needs root.")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"The drill needs {', '.join(missing)}.")
    enter_namespaces()
    folder = Path(tempfile.mkdtemp(prefix="drill-"))
    try:
        drill(folder, cases)
    except DrillFailed as failure:
        sys.exit(f"{failure}\nThe hosts' disks and logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
