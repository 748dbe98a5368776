"""Scripted players of simple_speaker_listener, who see only what their seats see."""

from itertools import product

import numpy as np

from sparring.envs.catalogue import load_game
from sparring.envs.compiled import prefer_twin
from sparring.envs.compiled.mpe import particles
from sparring.protocols.streams import draw_seeds

PLANNED, WEIGHED = 4, 7  # the moves that the listener plans, and the steps whose cost it counts
PLANS = np.array(list(product(range(particles.MOVES), repeat=PLANNED)))


def path(velocity: np.ndarray, pushes: np.ndarray) -> np.ndarray:
    """[N, WEIGHED] displacements, from velocities [N] and pushes [N, WEIGHED], all complex."""
    steps = []
    for push in pushes.T:
        steps.append(particles.TIME_STEP * velocity)
        velocity = particles.VELOCITY_KEPT * velocity + particles.TIME_STEP * push
    return np.cumsum(steps, 0).T


def steer(velocity: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """[N] first moves of the plans that keep nearest to targets at `offset` [N]."""
    pushes = particles.USUAL_THRUST * np.array(particles.DIRECTIONS)[PLANS]
    driven = path(np.zeros(len(PLANS)), np.pad(pushes, ((0, 0), (0, WEIGHED - PLANNED))))
    miss = path(velocity, np.zeros((len(velocity), WEIGHED))) - offset[:, None]
    costs = 2 * (miss @ driven.conj().T).real + (abs(driven) ** 2).sum(1)
    return PLANS[costs.argmin(1), 0]


def returns(*, deaf: bool, episodes: int, twin: bool = True, seed: int = 0) -> np.ndarray:
    """[episodes] of either seat. Until it hears the goal, the listener makes for the centre."""
    game = load_game("simple_speaker_listener")
    batch = (prefer_twin(game) if twin else game).batch(episodes)
    view, (speaker, listener) = batch.view, game.spec.seats
    batch.reset(np.arange(episodes), draw_seeds(np.random.default_rng(seed), episodes))
    while not view.over.all():
        seen = view.obs(listener.observation)[1].astype(float)
        points, word = seen[:, 0:8:2] + 1j * seen[:, 1:8:2], seen[:, 8:11] * (not deaf)
        belief = np.where(word.any(1, keepdims=True), word, 1 / 3)
        view.action[0, :, 0] = view.obs(speaker.observation)[0].argmax(1)
        view.action[1, :, 0] = steer(points[:, 0], (belief * points[:, 1:]).sum(1))
        batch.step()
    return view.reward[1].copy()
