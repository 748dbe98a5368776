"""Trains with generated partners, and then again without each part of the defaults in turn.

    python -m benchmarks.ablation [GAME ...] [--seeds 1 2 3] [--save]

A suite game's figure is its share on the validation pool. The others have no such pool, so theirs
is the return with held-out generated partners, as a part of what the defaults earn. The runs are
short, so that a part shows even if it only speeds up learning.
"""

import argparse
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.suite import NAMES
from sparring.envs.suite.game import SuiteGame
from sparring.learner.config.plan import plan_run
from sparring.protocols.partners import KINDS

from .figures import LOCAL, Table, add_save_flag, over_seeds

TEAMS = {
    "foraging": {"game": "Foraging-8x8-2p-2f-coop-v3", "history_size": 5},
    "cramped_room": {"game": "overcooked/cramped_room", "history_size": 2},
}
# The steps of the run whose partners are made, and of each agent.
SUITE_STEPS, TEAM_STEPS = ("1M", "250k"), ("8M", "1.5M")
SUITE_TRIALS = 2000
DEFAULTS = "defaults"
# The kinds of partners that each column leaves out, and the settings that it changes.
PARTS: dict[str, tuple[set[str], dict[str, Any]]] = {
    DEFAULTS: (set(), {}),
    "no scripts": ({"script"}, {}),
    "no reactive": ({"reactive"}, {}),
    "no trained": ({"convention", "goal", "flawed", "heedless", "novice"}, {}),
    "no heedless or novices": ({"heedless", "novice"}, {}),
    "no changing": ({"switching", "adaptive"}, {}),
    "no forecasts": (set(), {"encoder": "recall"}),
    "no barrier": (set(), {"barrier_weight": 0}),
    "no surprise": (set(), {"surprise_weight": 0}),
    "no prediction": (set(), {"prediction_weight": 0}),  # and so no surprise either
}


def measure(name: str, seed: int, folder: Path) -> dict[str, float]:
    """Return one seed's figure for each of PARTS. All its agents train with one set of partners."""
    game = load_game(TEAMS[name]["game"] if name in TEAMS else f"suite/{name}", {})
    if isinstance(game, SuiteGame):
        settings = {"game": game.spec.name, "history_size": game.trial_length}
        (partner_steps, steps), pool = SUITE_STEPS, game.pools["validation"]
        test = {"opponents": "validation", "test_pass": SUITE_TRIALS // len(pool)}
    else:
        settings, (partner_steps, steps) = TEAMS[name], TEAM_STEPS
        test = {"opponents": f"{folder}:generated", "test_pass": 10}
    settings = settings | LOCAL | {"seed": seed}
    sparring.pool(generated=100, steps=partner_steps, out=folder, **settings)
    usual, found = plan_run(settings).settings, {}
    for part, (left_out, changed) in PARTS.items():
        if changed and all(getattr(usual, key) == value for key, value in changed.items()):
            found[part] = found[DEFAULTS]  # The defaults lack that part in this game.
            continue
        kinds = [f"{folder}/partners.ckpt:{kind}" for kind in KINDS if kind not in left_out]
        sparring.train(opponents=kinds, steps=steps, out=folder / part, **settings, **changed)
        found[part] = sparring.test(folder / part, **test)["reward"]
    low, high = 0.0, found[DEFAULTS]
    if isinstance(game, SuiteGame):
        scores = game.reference_scores(pool)
        low, high = scores.blind, scores.bayesian
    return {part: (reward - low) / (high - low) for part, reward in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join([*NAMES, *TEAMS]))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add_save_flag(parser, "ablation")
    args = parser.parse_args()
    table = Table(args.save, "Game", args.seeds)
    for name in args.games or [*NAMES, *TEAMS]:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            runs = [measure(name, seed, Path(scratch, str(seed))) for seed in args.seeds]
        table.save(name, {part: over_seeds([run[part] for run in runs], 2) for part in PARTS})
        means = (f"{part} {np.mean([run[part] for run in runs]):.2f}" for part in PARTS)
        print(f"{name}:", ", ".join(means), flush=True)
    table.save_mean("the suite's mean", NAMES, *PARTS)


if __name__ == "__main__":
    main()
