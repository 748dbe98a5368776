"""Run on the head: stops `ray up` if a listed worker has another Python, even by a patch.

Ray refuses such a node too, but later, and says so only in the autoscaler's log.
"""

import platform
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

PATIENCE_S = 30


def version_on(auth: dict[str, str], python: str, address: str) -> str | None:
    """Return the version of a worker's environment, or else of the `python` that would make it."""
    ask = f"source ~/.bashrc; ~/sparring-venv/bin/python --version || {python} --version"
    options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
    ssh = ["ssh", "-i", auth["ssh_private_key"], *(f"-o{option}" for option in options)]
    shell = shlex.join(["bash", "--login", "-i", "-c", ask])
    said = subprocess.run(
        ["timeout", "--foreground", str(PATIENCE_S), *ssh, f"{auth['ssh_user']}@{address}", shell],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    ).stdout
    versions = re.findall(r"Python (\d\S+)", said)  # A login script may speak first.
    return versions[-1] if versions else None


def main(config_file: str, python: str) -> None:
    config = yaml.safe_load(Path(config_file).read_text())
    addresses = config["provider"].get("worker_ips", [])
    with ThreadPoolExecutor(32) as pool:
        versions = list(pool.map(partial(version_on, config["auth"], python), addresses))
    ours, others = platform.python_version(), []
    for address, version in zip(addresses, versions, strict=True):
        if version is None:
            print(f"{address} did not say which Python it has. It needs {ours}.", file=sys.stderr)
        elif version != ours:
            others.append(f"{address} has {version}")
    if others:
        sys.exit(
            f"The head has Python {ours}, but {', '.join(others)}. Ray needs the same on every "
            "node. Install one version on all, put PYTHON=ITS_PATH before install.sh in the "
            "cluster file, and delete ~/sparring-venv on each node whose Python changes."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
