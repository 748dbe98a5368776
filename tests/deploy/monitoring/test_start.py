"""start.sh, with downloads that come from a folder and programs that only say how they were run."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.learner.metrics.serving import MONITORING, SERVER, executable, fetch, free_ports

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or not shutil.which("curl"), reason="start.sh needs Linux and curl"
    ),
]

CURL = """#!/bin/sh
case "$*" in *https://*) ;; *) exec {curl} "$@" ;; esac
for url; do [ "$last" = --output ] && output=$url; last=$url; done
case $url in *.tar.gz) cp {folder}/release.tar.gz "$output" ;; *) cat {folder}/sums ;; esac
"""
TOOLS = "bash cat cp cut dirname grep gzip mkdir mv rm sed setsid sha256sum sleep tar uname"


class Host:
    """A machine that has neither Prometheus nor Grafana."""

    def __init__(self, folder):
        self.folder, self.ports = folder, free_ports(2)
        executable(folder / "bin/curl", CURL.format(curl=shutil.which("curl"), folder=folder))
        for tool in TOOLS.split():
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        for program in ("prometheus", "bin/grafana"):
            executable(folder / "release" / program, SERVER)
        with tarfile.open(folder / "release.tar.gz", "w:gz") as archive:
            archive.add(folder / "release", "release")
        digest = hashlib.sha256((folder / "release.tar.gz").read_bytes()).hexdigest()
        (folder / "sums").write_text(f"{digest}  release.tar.gz\n")

    def start(self, *arguments):
        ports = dict(zip(("PROMETHEUS_PORT", "GRAFANA_PORT"), map(str, self.ports), strict=True))
        env = ports | {"PATH": str(self.folder / "bin"), "HOME": str(self.folder / "my home")}
        command = ["bash", MONITORING / "start.sh", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    def servers(self):
        return [json.loads(fetch(f"http://127.0.0.1:{port}/")) for port in self.ports]


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    host.start("stop")


def test_it_installs_once_restarts_and_stops(host):
    first = host.start()
    assert (first.returncode, first.stdout.count("Downloading")) == (0, 2), first.stderr
    (old_pid, prometheus, _), (_, grafana, environment) = host.servers()
    assert f"--web.listen-address=127.0.0.1:{host.ports[0]}" in prometheus
    assert f"--config={MONITORING}/grafana/grafana.ini" in grafana
    assert (Path(environment["SPARRING_DASHBOARDS"]) / "training.json").exists()

    second = host.start()
    assert (second.returncode, second.stdout.count("Downloading")) == (0, 0), second.stderr
    pids = [pid for pid, _, _ in host.servers()]
    assert old_pid not in pids

    assert host.start("stop").returncode == 0
    lines = [Path(f"/proc/{pid}/cmdline") for pid in pids]
    assert not any(line.exists() and line.read_bytes() for line in lines)


def test_a_download_that_does_not_match_is_not_run(host):
    (host.folder / "sums").write_text("0" * 64)
    result = host.start()
    assert result.returncode == 1
    assert "does not match its checksum" in result.stderr
    assert not list(host.folder.glob("my home/**/prometheus"))


def test_another_program_keeps_its_port_and_its_pid(host):
    state = host.folder / "my home/.local/share/sparring-monitoring"
    state.mkdir(parents=True)
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other_program,
        socket.create_server(("127.0.0.1", host.ports[0])),
    ):
        (state / "prometheus.pid").write_text(str(other_program.pid))
        result = host.start()
        assert other_program.poll() is None
    assert result.returncode == 1
    assert "is taken. Free it, or set PROMETHEUS_PORT" in result.stderr
