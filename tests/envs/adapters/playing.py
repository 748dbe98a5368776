"""Drives batches as the play loop does, and records each seat's episode."""

from dataclasses import dataclass, field

import gymnasium
import numpy as np

from sparring.envs.catalogue import load_game
from sparring.envs.randomness import act_at_random

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))  # as installed


@dataclass
class Stream:
    """One seat's episode. There is one more observation than steps: the terminal one."""

    obs: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    rewards: list = field(default_factory=list)  # before the first turn, then after each step
    truncated: bool = False


def tiny(name, horizon=None, **args):
    return load_game(f"tests.games:{name}", args, horizon)


def start(batch, seeds, games=None):
    games = np.arange(len(seeds)) if games is None else np.array(games)
    batch.reset(games, np.array(seeds, np.uint64))
    return batch


def play(game, seeds=(0,), *, batch=None, luck=0, **options):
    """One random episode for each seed, as a list of streams by seat name."""
    batch = start(batch or game.batch(len(seeds), **options), seeds)
    view, rng = batch.view, np.random.default_rng(luck)
    episodes = [{name: Stream() for name in game.spec.seat_names} for _ in seeds]

    def note(index, column):
        seat = game.spec.seats[index]
        stream = episodes[column][seat.name]
        stream.obs.append(view.obs(seat.observation)[index, column].tolist())
        stream.rewards.append(view.reward[index, column].item())
        view.reward[index, column] = 0
        return stream

    while True:
        assert (view.turn.any(axis=0) != view.over).all()
        if view.over.all():
            break
        act_at_random(game.spec, view, rng)
        for index, column in np.argwhere(view.turn):
            note(index, column).actions.append(view.action[index, column].tolist())
        batch.step()
    for index, column in np.ndindex(view.turn.shape):
        note(index, column).truncated = bool(view.truncated[index, column])
    return episodes
