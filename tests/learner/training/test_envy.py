"""Partners that mind earning less than the others."""

from dataclasses import replace

import numpy as np
import pytest

from sparring.learner.config.plan import plan_run
from sparring.learner.training.envy import others_rewards, with_envy
from sparring.learner.training.partners import Watcher
from sparring.protocols.trajectory import Kind
from tests.game_forms import Together, options
from tests.support import play


@options
class Split(Together):
    """The first seat chooses who gets 3 and who gets `small`. The second may refuse."""

    small: float = 1.0
    max_cycles: int = 2
    possible_agents = ("first", "second")

    def reward(self, agent, actions):
        is_favoured = agent == self.possible_agents[actions["first"]]
        return actions["second"] * (3.0 if is_favoured else self.small)


def population(small):
    game = {"game": f"{__name__}:Split", "game_args": {"small": small}}
    plan = plan_run(game | {"history_size": 2, "steps": 20_000}).partners
    return plan, play(plan)[0]


def by_step(trajectories, values):
    """Return [2, games × steps] a value for each seat's steps, in the order of the games."""
    rows = []
    for own, value in zip(trajectories, values, strict=True):
        seat, game = (np.repeat(column, own.lengths) for column in (own.seat, own.game))
        rows.append(np.column_stack([seat, game, value])[own.entries.kind == Kind.STEP])
    table = np.concatenate(rows)
    return table[np.lexsort((table[:, 1], table[:, 0])), 2].reshape(2, -1)


@pytest.mark.slow
def test_each_step_is_matched_with_the_other_seats_reward():
    own = list(population(small=1)[1].trajectories.values())
    rewards = by_step(own, [trajectory.entries.reward for trajectory in own])
    assert set(rewards[0]) == {0, 1, 3}
    assert np.array_equal(by_step(own, others_rewards(own)), rewards[::-1])


@pytest.mark.slow
def test_only_a_shortfall_costs_and_it_costs_envy_times_its_size():
    own = next(iter(population(small=1)[1].trajectories.values()))
    extras = own.entries.extras.copy()
    extras[:, -1] = 0.75  # α = 3
    own = replace(own, entries=replace(own.entries, extras=extras))
    reward, is_step = own.entries.reward, own.entries.kind == Kind.STEP
    assert np.array_equal(with_envy(own, reward - 2).entries.reward, reward)
    assert np.array_equal(with_envy(own, reward + 2).entries.reward, reward - 6 * is_step)


@pytest.mark.slow
@pytest.mark.parametrize(("small", "is_felt"), [(1, True), (3, False)])
def test_envy_is_felt_only_where_motives_are_mixed(small, is_felt):
    plan, rollout = population(small)
    learned = Watcher(plan, None).training_data(rollout)
    lost = sum(
        (own.entries.reward - learned[name].entries.reward).sum()
        for name, own in rollout.trajectories.items()
    )
    assert (lost > 0) == is_felt
