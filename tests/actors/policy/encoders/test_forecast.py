"""The forecasts against a slow transcription of their formula, and the finding of variables."""

import numpy as np
import pytest
import torch

from sparring.actors.policy.encoders.forecast import layout, plain
from sparring.actors.policy.encoders.forecast.fused import kernels
from sparring.learner.config.plan import plan_run
from sparring.learner.config.variables import Sights, cut_into_levels
from sparring.protocols.errors import InputError
from sparring.protocols.specs import Variable

pytestmark = pytest.mark.slow  # They compile.
SLOT = np.array([0])


def make_layout(levels, choices, window):
    """The level 0 of a variable with over three is never an outcome."""
    variables = [Variable(0, 0, 0, 1, n, (int(n > 3), n)) for n in levels]
    return layout.make_layout(variables, choices, window)


def forecast_compiled(own, steps, endings=()):
    """Return the forecast for the last of the `steps`, which are rows of levels."""
    state, steps = np.zeros((1, layout.state_size(own)), np.float32), np.float32(steps)
    for index, step in enumerate(steps[:-1]):
        kernels.add_entries(own, state, 0, SLOT, step[None], index in endings)
    out = np.zeros((1, 1 + own.first_option[-1], own.first_level[-1] + 4), np.float32)
    kernels.read(own, state, 0, SLOT, steps[-1:], out)
    return out[0]


def forecast_plain(own, steps, endings=()):
    state, steps = torch.zeros(1, layout.state_size(own)), torch.tensor(steps).float()
    for index, step in enumerate(steps[:, None]):
        seen = plain.observe(own, state, step[:, : own.observed])
        state = plain.act(own, seen, step[:, own.observed : -1], step[:, -1:])
        state = plain.end_episode(own, seen) if index in endings else state
    return plain.forecast(own, seen)[0].numpy()


def forecast_slowly(own, steps):
    seen, action, reward = np.split(steps, [own.observed, -1], 1)
    before = np.vstack([np.zeros(own.parts + 1, int), 1 + steps[:-1, own.observed :]])
    situations = np.column_stack([seen, before, np.arange(len(steps)), action])
    outcomes, size = np.hstack([seen[1:], reward[:-1]]), situations.shape[1]

    def like(now, context, situation):
        stored = range(max(now - own.window, 0), now)
        if size in context:
            stored = stored[-layout.RECENT_STEPS :]
        return [
            i for i in stored if all(situations[i, u] == situation[u] for u in context if u < size)
        ]

    origins = np.where(own.base < 0, 0, situations[:, own.base])
    targets = (outcomes[:, own.variable] - origins[:-1]) % own.period
    prior = own.prior / np.bincount(own.variable)[own.variable, None]
    weights = prior.astype(float)
    for now, (target, situation) in enumerate(zip(targets, situations, strict=False)):
        for t, period in enumerate(own.period):
            hits = targets[:, t] == target[t]
            stored = like(now, (), situation)
            usual = (hits[stored].sum() + 1 / period) / (len(stored) + 1)
            for c, context in enumerate(own.contexts):
                found = like(now, context, situation)
                weights[t, c] *= (hits[found].sum() + usual / 2) / (len(found) + 1 / 2)
        totals = np.bincount(own.variable, weights.sum(1))[own.variable, None]
        weights = 0.995 * weights / totals + 0.005 * prior

    out = np.zeros((1 + own.first_option[-1], own.first_level[-1] + 4))
    pay, stored = own.pay[reward[:-1, 0]], like(len(outcomes), (), situations[-1])
    returns = np.array([pay[i:] @ 0.85 ** np.arange(len(pay) - i) for i in range(len(pay))])
    same = like(len(outcomes), range(own.observed), situations[-1])
    for i in same:
        for part, option in enumerate(action[i]):
            scores = np.array([returns[i] - returns[same].mean(), returns[i], 1])
            peers = np.sum(action[same, part] == option)
            out[1 + own.first_option[part] + option, -3:] += scores / (peers + 1 / 2)
    for c, (context, part) in enumerate(zip(own.contexts, own.part, strict=True)):
        for option in range(np.diff(own.first_option)[part]) if part >= 0 else [None]:
            situation, row = situations[-1].copy(), 0
            if option is not None:
                situation[own.action + part], row = option, 1 + own.first_option[part] + option
            for i in (found := like(len(outcomes), context, situation)):
                level = own.lowest + (targets[i] + origins[-1] - own.lowest) % own.period
                votes = weights[:, c] / (len(found) + 1 / 2)
                np.add.at(out[row], own.first_level[own.variable] + level, votes)
                gain = (returns[i] - returns[stored].mean()) * (row > 0)
                out[row, -4] += gain * votes.sum() / (own.observed + 1)
    return out


@pytest.mark.parametrize(
    ("levels", "choices", "window", "count"),
    [
        ((3, 2, 4), (2, 3), 9, 14),
        ((4, 3, 5, 2), (3,), 9, 14),
        ((3,) * 17, (3,), 20, 6),
        ((2, 3), (2,), 64, 67),
        ((2, 2), (2,), 4, 1),
    ],
)
@pytest.mark.parametrize("forecast", [forecast_compiled, forecast_plain])
def test_the_forecasts_follow_the_formula(forecast, levels, choices, window, count):
    own = make_layout(levels, choices, window)
    sizes = [*levels[:-1], *choices, levels[-1]]
    steps = np.random.default_rng(0).integers(sizes, size=(count, len(sizes)))
    np.testing.assert_allclose(forecast(own, steps), forecast_slowly(own, steps), atol=1e-5)


@pytest.mark.parametrize("forecast", [forecast_compiled, forecast_plain])
def test_an_option_is_credited_with_later_rewards_of_its_own_episode_only(forecast):
    """Option 0 opens an episode that pays nothing, and option 1 one whose second step pays."""
    own = make_layout((3, 2), (2,), 64)
    steps = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (0, 1, 0), (1, 0, 1), (2, 0, 0), (0, 0, 0)]
    paid = 0.85 / 0.45
    wanted = np.array([[-paid / 2, 0, 1], [paid / 2, paid, 1]]) / 1.5
    np.testing.assert_allclose(forecast(own, steps, endings=(2, 5))[1:, -3:], wanted, atol=1e-5)


def test_the_two_cues_of_a_rule_are_found_among_twelve():
    """The first flag shows whether two others differed, which neither tells alone."""
    own, rng = make_layout((2,) * 13, (2,), 64), np.random.default_rng(0)
    steps = rng.integers(2, size=(120, 14))
    steps[1:, 0] = (steps[:, 3] ^ steps[:, 8])[:-1]
    chances = [forecast_compiled(own, steps[:now])[0, steps[now, 0]] for now in range(40, 60)]
    assert min(chances) > 0.8


def test_a_rule_that_counts_on_is_foreseen_where_it_was_never_seen():
    """The second variable is always two on from the first one's last level, round seven."""
    own, steps = make_layout((8, 8, 2), (2,), 64), np.zeros((5, 4), int)
    steps[:, 0] = 1, 4, 2, 5, 7
    steps[1:, 1] = 3, 6, 4, 7
    assert forecast_compiled(own, steps)[0, 8 + 2] > 3 / 7


def test_variables_are_blocks_counts_and_halves_of_reals_and_then_the_reward():
    rng = np.random.default_rng(0)
    parts = np.eye(3)[rng.integers(3, size=300)], np.ones(300), 2 * rng.integers(5, size=300)
    floats, rewards = np.column_stack([*parts, rng.random(300)]), rng.choice([-1.0, 0, 2], 300)
    sights = Sights(floats, floats[:, 0] == 0, rewards)
    block, count, real, reward = cut_into_levels(sights, 2)
    assert block == Variable(0, 3, 0, 1, 4, (2, 4))
    assert (count.start, count.step, count.levels, reward.step, reward.levels) == (4, 2, 5, 1, 4)
    assert np.rint((floats[:, 5] - real.low) / real.step).mean() == pytest.approx(0.5, abs=0.01)
    assert not cut_into_levels(sights, 200)
    assert not cut_into_levels(sights._replace(floats=rng.random((300, 40))), 2)


@pytest.mark.parametrize(
    ("game", "encoder"),
    [("suite/tells", "forecast"), ("suite/catch", "recall"), ("overcooked/cramped_room", "recall")],
)
def test_a_small_discrete_game_gets_forecasts(game, encoder):
    assert plan_run({"game": game, "history_size": 3}).settings.encoder == encoder


def test_continuous_actions_are_refused_forecasts():
    with pytest.raises(InputError, match=r"needs discrete actions.*Give --encoder recall"):
        plan_run({"game": "suite/catch", "history_size": 3, "encoder": "forecast"})
