"""Plays a twin beside its original, from equal states and with equal actions."""

import numpy as np

from sparring.envs.catalogue import load_game
from sparring.envs.compiled import prefer_twin
from sparring.envs.compiled.twin import Twin
from sparring.envs.randomness import act_at_random
from sparring.protocols.streams import draw_seeds

FLAGS = ("turn", "over", "truncated", "incomplete")


def twin_of(name, args=None, horizon=None, **options):
    twin = prefer_twin(load_game(name, args, horizon, **options))
    assert isinstance(twin, Twin)
    return twin


def raw_envs(batch):
    return [driver.env.unwrapped for driver in batch.drivers]


def play_beside(twin, copy, *, steps, seed=0, width=2, step_cap=None, steer=None):
    """`copy(core, state)` makes a twin's state equal to an original's that has just been reset,
    and says whether it changed that too.

    `steer(view, rng)` may overwrite the random actions. Returns the rewards [T, S, B], and how
    many episodes ended by the rules.
    """
    ours = twin.batch(width, step_cap=step_cap)
    # One that may be drawn has an env for each game, where CartPole would have a vector.
    theirs = twin.original.batch(width, step_cap=step_cap, render=not twin.draw)
    rng, games = np.random.default_rng(seed), np.arange(width)
    rewards, terminated = [], 0
    for _ in range(steps):
        if len(games):
            for batch in (ours, theirs):
                batch.reset(games, draw_seeds(rng, len(games)))
            for game in games:
                moved = copy(raw_envs(theirs)[game], ours.states[game])
            ours.observe(games)
            if not moved:
                assert_equal(ours, theirs)
        act_at_random(twin.spec, ours.view, rng)
        if twin.spec.seats[0].action.reals:
            ours.view.action *= 1.3  # A policy's reals may lie beyond the bounds.
        if steer:
            steer(ours.view, rng)
        theirs.view.action[:] = ours.view.action
        for batch in (ours, theirs):
            batch.view.reward[:] = 0
            batch.step()
        assert_equal(ours, theirs)
        rewards.append(ours.view.reward.copy())
        terminated += (ours.view.over & ~ours.view.truncated[0]).sum()
        # Some wait a step, in which nothing may happen to them.
        games = np.flatnonzero(ours.view.over & (rng.random(width) < 0.7))
    return np.array(rewards), terminated


def assert_equal(ours, theirs):
    for flag in FLAGS:
        assert (getattr(ours.view, flag) == getattr(theirs.view, flag)).all(), flag
    assert np.allclose(ours.view.reward, theirs.view.reward, rtol=0, atol=1e-5)
    for index, seat in enumerate(ours.spec.seats):
        mine, other = (batch.view.obs(seat.observation)[index] for batch in (ours, theirs))
        assert np.allclose(mine, other, rtol=0, atol=1e-5), seat.name
    (mine, info), (other, other_info) = (b.raw_observation(index, 0) for b in (ours, theirs))
    assert (mine.dtype, mine.shape, info) == (other.dtype, other.shape, other_info)


def assert_same_starts(twin, count):
    """The first observations' means and spreads agree, within five standard errors."""
    rng, ours, theirs = np.random.default_rng(0), twin.batch(20 * count), twin.original.batch(1)
    ours.reset(np.arange(20 * count), draw_seeds(rng, 20 * count))
    starts = []
    for _ in range(count):
        theirs.reset(np.arange(1), draw_seeds(rng, 1))
        starts.append(_first_observations(theirs, 0))
    mine = np.array([_first_observations(ours, game) for game in range(20 * count)])
    other = np.array(starts)
    for power in (1, 2):
        a, b = mine.astype(float) ** power, other.astype(float) ** power
        error = np.maximum(a.std(0), b.std(0)) / np.sqrt(count / 1.05)
        assert (abs(a.mean(0) - b.mean(0)) <= 5 * error + 1e-9).all()


def _first_observations(batch, game):
    return np.concatenate([batch.raw_observation(s, game)[0] for s in range(len(batch.spec.seats))])
