"""install.sh, on a node whose pip only notes its arguments and whose workers are folders."""

import os
import platform
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PYTHON = f"""#!/bin/sh
[ "$2" = pip ] || exec {sys.executable} "$@"
echo "$*" >>~/pip.log
case "$*" in *--index-url*) exit "${{INDEX_STATUS:-0}}" ;; esac
"""
SSH = """#!/bin/sh
for word; do case $word in me@*) home=~/${word#me@} ;; esac; done
[ -d "$home" ] && HOME=$home sh -c "$word"
"""


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def install(home, *, gpu=False, **variables):
    executable(home / "sparring-venv/bin/python", PYTHON)
    executable(home / "bin/nvidia-smi", f"#!/bin/sh\nexit {int(not gpu)}\n")
    executable(home / "bin/ssh", SSH)
    env = {"HOME": home, "PATH": f"{home / 'bin'}:{os.environ['PATH']}"} | variables
    command = ["bash", ROOT / "deploy/install.sh"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("gpu", "index_status"), [(True, "0"), (False, "0"), (False, "1")])
def test_a_node_gets_every_extra_and_cuda_only_with_a_gpu(tmp_path, gpu, index_status):
    result = install(tmp_path, gpu=gpu, INDEX_STATUS=index_status)
    assert result.returncode == 0, result.stderr
    assert ("cannot be had" in result.stderr) == (index_status == "1")
    *before, last = (tmp_path / "pip.log").read_text().splitlines()
    assert [call.endswith("/whl/cpu torch") for call in before] == ([] if gpu else [True])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].keys() - {"benchmark", "dev", "docs"}
    assert last.endswith(f"--editable .[{','.join(sorted(extras))}]")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [["same", "off"], ["same", "older", "new"]])
def test_the_head_refuses_workers_with_another_patch_of_python(tmp_path, workers):
    ours = platform.python_version()
    other = f"{ours}1"
    for path, version in {
        "same/sparring-venv/bin/python": ours,
        "older/sparring-venv/bin/python": other,
        "new/bin/snake": other,
    }.items():
        executable(tmp_path / path, f"#!/bin/sh\necho Python {version}\n")
    (tmp_path / "new/.bashrc").write_text("PATH=~/bin:$PATH; echo Python 2 is gone")
    auth = {"ssh_user": "me", "ssh_private_key": "key"}
    config = {"provider": {"worker_ips": workers}, "auth": auth}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))

    result = install(tmp_path, PYTHON="snake")
    if "off" in workers:
        assert (result.returncode, result.stderr.split()[:4]) == (0, ["off", "did", "not", "say"])
    else:
        assert result.returncode == 1
        assert f"Python {ours}, but older has {other}, new has {other}." in result.stderr
