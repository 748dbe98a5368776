"""Drives a batch by hand, as the play loop would."""

from dataclasses import dataclass

import numpy as np

from sparring.protocols.streams import draw_seeds


def start(game, opponents, *, seed=0, reveal=False):
    """Start a batch with a game for each of `opponents`: a SPEC, or None to script no seat."""
    batch = game.batch(len(opponents), reveal=reveal)
    for seat in range(1, len(game.spec.seats)):
        scripts = {text: game.script(text, seat) for text in set(opponents) - {None}}
        for index, text in enumerate(opponents):
            if text is not None:
                batch.view.scripted[seat, index] = True
                batch.view.script[seat, index] = scripts[text]
    batch.begin_trial(np.arange(len(opponents)), seeds(batch, seed + 1000))
    reset(batch, seed)
    return batch


def seeds(batch, seed):
    return draw_seeds(np.random.default_rng(seed), len(batch.view.over))


def reset(batch, seed):
    batch.reset(np.arange(len(batch.view.over)), seeds(batch, seed))


def step(batch, *actions):
    """Play an action, or one for each game, for the first seats. Returns the rewards [S, B]."""
    view = batch.view
    for seat, action in enumerate(actions):
        view.action[seat, :, 0] = action
    view.moved[:] = False
    batch.step()
    reward = view.reward.copy()
    view.reward[:] = 0
    return reward


@dataclass
class Episodes:
    returns: np.ndarray  # [B] of the first seat
    lengths: np.ndarray  # [B]


def finish(batch, policy):
    """Play to the end of every game's episode. `policy()` gives the first seat's actions."""
    episodes = Episodes(*np.zeros((2, len(batch.view.over))))
    while not batch.view.over.all():
        episodes.lengths += batch.view.turn[0]
        episodes.returns += step(batch, policy())[0]
    return episodes


def nonzero(obs):
    return {int(index): float(obs[index]) for index in np.flatnonzero(obs)}
