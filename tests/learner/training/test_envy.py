"""Partners that mind earning less than the others."""

import numpy as np
import pytest

from sparring.learner.config.plan import plan_run
from sparring.learner.training.envy import with_envy
from sparring.learner.training.joint_rewards import others_rewards
from sparring.learner.training.partners import Watcher
from sparring.protocols.trajectory import Kind
from tests.game_forms import InTurn, Together, options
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


@options
class Deal(InTurn):
    """An offer, a counter-offer and a handshake, after which both are paid."""

    pay: tuple = (5, 5)
    moves = 3

    def payoffs(self):
        return self.pay if self.t == self.moves else (0, 0)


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
@pytest.mark.parametrize(("pay", "felt"), [((5, 5), (5, 5)), ((7, 3), (7, -9)), ((2, 4), (-4, 4))])
def test_an_episodes_shortfall_costs_alpha_times_its_size_whenever_each_is_paid(pay, felt):
    game = {"game": f"{__name__}:Deal", "game_args": {"pay": list(pay)}}
    played = play(plan_run(game | {"history_size": 2, "steps": 2000}).partners)[0].trajectories
    for own in played.values():
        own.entries.extras[:, -1] = 0.75  # α = 3
    for own in with_envy(played, seats=2).values():
        paid = own.entries.reward * (own.entries.kind == Kind.STEP)
        assert np.add.reduceat(paid, own.starts).tolist() == [felt[seat] for seat in own.seat]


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
