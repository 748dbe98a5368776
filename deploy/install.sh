#!/usr/bin/env bash
# Installs the checkout that holds this script on a cluster node, at the pinned versions, and puts
# it on the PATH of the shells that Ray opens. Safe to run again.
set -euo pipefail

python=${PYTHON:-python3}
venv=$HOME/sparring-venv
cd "$(dirname "$0")/.."

if [[ ! -x $venv/bin/python ]]; then
  "$python" -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else
    "Sparring needs Python 3.11 or newer: put PYTHON=python3.11 before this setup command.")'
  "$python" -m venv "$venv" || { rm -rf "$venv"; exit 1; }
fi

install() { "$venv/bin/python" -m pip install --quiet --constraint constraints.txt "$@"; }

# The usual torch brings gigabytes of CUDA, which each new worker would wait for.
if ! nvidia-smi --list-gpus &>/dev/null; then
  install --no-deps --index-url https://download.pytorch.org/whl/cpu torch ||
    echo "install.sh: torch's CPU build cannot be had, so this node gets the usual one." >&2
fi
install --editable '.[export,games,lbforaging,offline,openspiel,play,report,roshambo,rware,tensorboard,wandb]'

if [[ -f ~/ray_bootstrap_config.yaml ]]; then  # Only the head has it.
  "$venv/bin/python" deploy/same_python.py ~/ray_bootstrap_config.yaml "$python"
fi

line='export PATH="$HOME/sparring-venv/bin:$PATH"'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
