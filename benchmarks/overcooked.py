"""Checks our Overcooked against the overcooked-ai package, step for step.

    python -m benchmarks.overcooked [--episodes 10] [--python PYTHON] [--write-traces]

That package needs old Gym and NumPy 1, so it runs in an environment of its own, which is made in
~/.cache/sparring. Both sides play the same actions, and must agree on every state and reward.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

PACKAGES = ("overcooked-ai==1.1.0", "numpy<2")
THEIR_NAMES = {"counter_circuit": "counter_circuit_o_1order"}  # Their other one has tomatoes.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "sparring", "overcooked-ai")
TRACES = Path(__file__).resolve().parent.parent / "tests/envs/games/overcooked/traces.json"
TRACE_STEPS = 100  # or as many as the first soup takes
SEARCH_WIDTH, SEARCH_STEPS = 1024, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=10, help="for each layout and variant")
    parser.add_argument("--python", help="one that has overcooked-ai already")
    parser.add_argument("--write-traces", action="store_true", help="renew those of the tests")
    args = parser.parse_args()
    from sparring.envs.games.overcooked import LAYOUTS

    episodes = [
        {"layout": layout, "auto_start": auto_start, "actions": find_actions(layout, auto_start, n)}
        for layout in LAYOUTS
        for auto_start in (False, True)
        for n in range(args.episodes)
    ]
    command = [args.python or original_python(), "-P", __file__, "--original"]
    answer = subprocess.run(command, input=json.dumps(episodes), capture_output=True, text=True)
    if answer.returncode:
        sys.exit(f"overcooked-ai failed:\n{answer.stderr}")
    played = json.loads(answer.stdout.splitlines()[-1])
    for episode in played:
        layout, auto_start, actions, theirs = episode.values()
        ours = play_ours(layout, auto_start, actions)
        for step, (mine, other) in enumerate(zip(ours, theirs, strict=True), 1):
            if mine != other:
                sys.exit(f"{layout}, {auto_start=}, step {step}:\nours   {mine}\ntheirs {other}")
    for layout in LAYOUTS:
        lines = [line for e in played if e["layout"] == layout for line in e["lines"]]
        soups = sum(int(line.rpartition("|")[2].split()[0]) for line in lines) // 20
        print(f"{layout:<24}{len(lines):>7,} steps agree, with {soups} soups served")
    if args.write_traces:
        groups = (played[at : at + args.episodes] for at in range(0, len(played), args.episodes))
        short = [
            min(map(trim_to_first_soup, group), key=lambda e: len(e["lines"])) for group in groups
        ]
        TRACES.write_text(json.dumps(short, indent=0) + "\n")


def trim_to_first_soup(episode: dict) -> dict:
    served = (step for step, text in enumerate(episode["lines"], 1) if "|20 " in text)
    steps = max(next(served, len(episode["lines"])), TRACE_STEPS)
    return episode | {"actions": episode["actions"][: 2 * steps], "lines": episode["lines"][:steps]}


def original_python() -> Path:
    """Return the Python of an environment that has overcooked-ai, which is made on first use."""
    python = CACHE / "bin" / "python"
    if not (CACHE / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", CACHE], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        (CACHE / "ready").touch()
    return python


def start(layout: str, auto_start: bool, width: int):
    import numpy as np

    from sparring.envs.catalogue import load_game

    options = {"auto_start": auto_start, "shaping": 1, "shuffle_seats": False}
    batch = load_game(f"overcooked/{layout}", options).batch(width)
    batch.reset(np.arange(width), np.zeros(width, np.uint64))
    return batch


def find_actions(layout: str, auto_start: bool, number: int) -> str:
    """Return an episode's actions, as a digit for each cook and step.

    Odd episodes are random, and seldom serve a soup. Even ones are the best of a beam search.
    """
    import numpy as np

    from sparring.envs.games.overcooked.rules import COLD, ONION, RECIPE

    width, rng = 1 if number % 2 else SEARCH_WIDTH, np.random.default_rng(number)
    batch = start(layout, auto_start, width)
    view, kitchens = batch.view, batch.kitchens
    actions = rng.choice(np.int8([0, 1, 2, 3, 4, 5, 5]), (batch.spec.max_steps, 2, width))
    for step, action in enumerate(actions, 1):
        view.action[..., 0] = action
        batch.step()
        if step % SEARCH_STEPS == 0:
            # A full soup and a carried onion are on the way to a reward.
            full = (kitchens["thing"] == RECIPE).sum(1) + (kitchens["held"] == RECIPE).sum(1)
            spoilt = ((kitchens["boiled"] != COLD) & (kitchens["thing"] < RECIPE)).sum(1)
            promise = 15 * full - 15 * spoilt + 2 * (kitchens["held"] == ONION).sum(1)
            order = np.argsort(-view.reward.sum(0) - promise - 6 * rng.random(width))
            best = order[np.arange(width) // 16]
            kitchens[:], view.reward[:] = kitchens[best], view.reward[:, best]
            actions[:step] = actions[:step, :, best]
    return "".join(map(str, actions[..., 0].ravel()))


def format_step(cooks: list[tuple], things: list[tuple], rewards: list[float]) -> str:
    """Format a state as "cooks' cells, facings and loads|things' cells and boil times|rewards"."""
    parts = cooks, sorted(things), [(int(reward),) for reward in rewards]
    return "|".join(" ".join(",".join(map(str, item)) for item in part) for part in parts)


def play_ours(layout: str, auto_start: bool, actions: str) -> list[str]:
    """Play the actions in our game, and return a line for each step."""
    from sparring.envs.games.overcooked.rules import COLD, DISH, ONION

    def name(thing: int) -> str:
        return {ONION: "o", DISH: "d"}.get(thing, f"s{thing}") if thing else "-"

    batch, lines = start(layout, auto_start, 1), []
    view, kitchen = batch.view, batch.kitchens[0]
    for pair in zip(actions[::2], actions[1::2], strict=True):
        view.action[:, 0, 0], view.reward[:] = list(map(int, pair)), 0
        batch.step()
        cooks = zip(kitchen["cell"], kitchen["facing"], map(name, kitchen["held"]), strict=True)
        things = [
            (cell, name(thing), *([boiled] if (boiled := kitchen["boiled"][cell]) != COLD else []))
            for cell, thing in enumerate(kitchen["thing"])
            if thing
        ]
        (shared,) = set(view.reward[:, 0] - kitchen["bonus"])
        lines.append(format_step(list(cooks), things, [shared, *kitchen["bonus"]]))
    return lines


def play_theirs(layout: str, auto_start: bool, actions: str) -> list[str]:
    """Play the actions in overcooked-ai, and return a line for each step."""
    from overcooked_ai_py.mdp.actions import Action, Direction
    from overcooked_ai_py.mdp.overcooked_mdp import OvercookedGridworld

    def name(thing) -> str:
        if thing is None:
            return "-"
        return f"s{len(thing.ingredients)}" if thing.name == "soup" else thing.name[0]

    def cell(thing) -> int:
        return thing.position[1] * world.width + thing.position[0]

    def boiled(thing) -> list[int]:
        lit = thing.position in world.get_pot_locations() and not thing.is_idle
        return [thing.cook_time - thing.cook_time_remaining] if lit else []

    def light_full_pots(state) -> None:
        for pot in world.get_pot_states(state)["3_items"]:
            state.get_object(pot).begin_cooking()
        OvercookedGridworld.step_environment_effects(world, state)

    world = OvercookedGridworld.from_layout_name(THEIR_NAMES.get(layout, layout))
    if auto_start:  # This release has no such option, so that one rule is ours on both sides.
        world.soup_to_be_cooked_at_location = lambda state, position: False
        world.step_environment_effects = light_full_pots
    state, lines = world.get_standard_start_state(), []
    for pair in zip(actions[::2], actions[1::2], strict=True):
        state, infos = world.get_state_transition(state, [Action.ALL_ACTIONS[int(a)] for a in pair])
        cooks = [
            (cell(cook), Direction.DIRECTION_TO_INDEX[cook.orientation], name(cook.held_object))
            for cook in state.players
        ]
        things = [(cell(thing), name(thing), *boiled(thing)) for thing in state.objects.values()]
        rewards = [sum(infos["sparse_reward_by_agent"]), *infos["shaped_reward_by_agent"]]
        lines.append(format_step(cooks, things, rewards))
    return lines


if __name__ == "__main__":
    if sys.argv[1:] == ["--original"]:
        print(json.dumps([e | {"lines": play_theirs(**e)} for e in json.load(sys.stdin)]))
    else:
        main()
