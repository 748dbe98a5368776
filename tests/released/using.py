"""Uses Sparring as a user's program would. A release and today's tree both run this.

So nothing here, or elsewhere in this folder, may import what is not released.
"""

import io
import json
import shlex
import socketserver
import tempfile
import zlib
from collections import defaultdict
from contextlib import contextmanager, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import yaml

import sparring
from sparring import estimate, record
from sparring.learner.main import sparring as main

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(path.parent for path in STORED.glob("*/surface.json"))
TRIAL = 3  # episodes, in the stored Kuhn runs and their dataset


def command(line):
    """The exit status and the standard output of `sparring LINE`."""
    with redirect_stdout(io.StringIO()) as out:
        try:
            main(shlex.split(line))
        except SystemExit as ending:
            return ending.code or 0, out.getvalue()


def output(line):
    status, text = command(line)
    assert status == 0 or (status == 1 and line.startswith("pool")), line  # It may be too short.
    return text


def read_json(path):
    return json.loads(Path(path).read_text())


def settings_of(run):
    return yaml.safe_load(Path(run, "settings.yaml").read_text())


def rows(run, kind=None):
    every = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [row for row in every if kind in (None, row["kind"])]


@contextmanager
def last_scrapes():
    """Gives a list that gains what each run serves to Prometheus just before it ends."""
    pages, server = [], socketserver.BaseServer
    shutdown = server.shutdown

    def scrape_and_shut_down(self):
        connection = HTTPConnection("127.0.0.1", self.server_port, timeout=30)
        connection.request("GET", "/metrics")
        pages.append(connection.getresponse().read().decode())
        connection.close()
        shutdown(self)

    with (
        patch.object(server, "shutdown", scrape_and_shut_down),
        patch.object(server.serve_forever, "__defaults__", (0.01,)),  # Or each end takes 0.5 s.
    ):
        yield pages


def probabilities(run):
    """For each situation in Kuhn poker, the logged probabilities of passing, one for each visit.

    A situation is all that the seat has seen in its trial, so which cards are dealt, and in which
    order, does not matter. Its name begins with the number of the episode.
    """
    with tempfile.TemporaryDirectory() as data:
        record(run, data, episodes=2000 * TRIAL, seat="player_0", opponents="kuhn:0,0", actors=0)
        table = pq.read_table(data).sort_by([("eps_id", "ascending"), ("t", "ascending")])
    found, history = defaultdict(list), defaultdict(int)
    for step in table.to_pylist():
        trial, action, chance = step["trial"], step["actions"], np.exp(step["action_logp"])
        situation = _checksum(step["obs"], history[trial])
        found[f"{step['trial_episode']}:{situation:08x}"].append(1 - chance if action else chance)
        history[trial] = _checksum([action, step["rewards"]], situation)
    return found


def greedy_actions(run, data):
    """What `load_agent` does with the dataset's episodes."""
    agent, actions = sparring.load_agent(run, "player_0", greedy=True), []
    for step in pq.read_table(data).sort_by("eps_id").to_pylist():
        actions.append(int(agent.act(np.float32(step["obs"]))))
        if step["terminateds"]:
            agent.act(np.float32(step["new_obs"]), step["rewards"], terminated=True)
    return "".join(map(str, actions))


def reactions(run, size):
    """What `load_agent` does with some random observations of this size, in a row."""
    agent, rng = sparring.load_agent(run, greedy=True), np.random.default_rng(0)
    observations = rng.normal(0, 3, (60, size)).astype(np.float32)
    return "".join(str(int(agent.act(observation))) for observation in observations)


def torques(run):
    """What `load_agent` does on the way round Pendulum's circle."""
    agent = sparring.load_agent(run, greedy=True)
    return [float(agent.act(np.float32([np.cos(x), np.sin(x), x - 3]))[0]) for x in range(7)]


def estimates(run, data):
    """Figures that follow from the run's probability of each of the dataset's actions."""
    result = estimate(run, data, estimators=["is", "wpdis"], seat="player_0")["seats"]["player_0"]
    figures = ("loss", "effective_sample_size", "logged_reward", "episodes", "steps")
    values = {name: own["value"] for name, own in result["estimates"].items()}
    return {name: result[name] for name in figures} | values


def _checksum(numbers, start):
    return zlib.crc32((np.float32(numbers) + 0).tobytes(), start)  # Adding 0 turns -0 into 0.
