"""The learner of VDN and QMIX, which trains all of a team's policies on one loss."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.ops import Params, Values
from sparring.learner.algorithms.engine import Metrics
from sparring.learner.algorithms.learner import Learner, PolicyLearner
from sparring.learner.algorithms.minibatch import Minibatch
from sparring.learner.algorithms.objective import detach_metrics
from sparring.learner.algorithms.q_learning.dqn import ActionValues, ReplaySteps
from sparring.learner.algorithms.q_learning.mixers import Vdn
from sparring.learner.algorithms.q_learning.replay import Replay
from sparring.learner.algorithms.schedules import Schedule
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.messages import Weights
from sparring.protocols.trajectory import Trajectory

TIME_BITS = 44  # A joint state's key holds its time in these bits, and its item above them.


class JointStates(NamedTuple):
    """The J times in a sample at which some of a game's S seats have a value."""

    cells: list[Ints]  # for each policy, [V] where its values lie in a flattened table [J, S]
    global_state: Floats  # [J, any]
    steps: ReplaySteps  # the team's steps, from one joint state to another


class TeamLearner(Learner):
    """The first policy leads: its algorithm holds the team's replay and mixer."""

    def __init__(self, weights: Weights, policies: Mapping[str, PolicyLearner], seed: int) -> None:
        super().__init__(weights, policies, seed)
        self.seats = len(weights.game.seats)
        self.algorithms = {
            name: learner.algorithm
            for name, learner in policies.items()
            if isinstance(learner.algorithm, Vdn)
        }
        self.lead_name = next(iter(policies))
        self.lead = self.algorithms[self.lead_name]
        self.lead.replay = Replay(self.lead.settings, self.seats)

    def _learn(
        self, data: Mapping[str, Trajectory], schedule: Schedule, rng: np.random.Generator
    ) -> dict[str, dict[str, float]]:
        if not data:
            return {}
        with ExitStack() as stack:
            for name, learner in self.policies.items():
                stack.enter_context(
                    learner.updating(data.get(name), schedule, self.weights.version)
                )
            for sample in self.lead.add_and_sample(data, rng):
                self._step(sample, schedule)
        return {name: learner.metrics for name, learner in self.policies.items()}

    def _step(self, sample: Mapping[str, Trajectory], schedule: Schedule) -> None:
        """Take one gradient step for every policy."""
        policies = self.policies
        batches = {
            name: learner.objective.make_minibatch(sample[name], schedule, learner.statistics)
            for name, learner in policies.items()
            if name in sample
        }
        params: dict[str, Params] = {}
        for name, learner in policies.items():
            params[name] = learner.engine.params(joint_with=params.get(self.lead_name))
        with policies[self.lead_name].engine.autocast():
            loss, metrics = self._loss(params, batches, schedule)
        # No weight may change until every gradient is known.
        gradients = {name: policies[name].engine.gradient(params[name], loss) for name in policies}
        for name, learner in policies.items():
            learner.step(gradients[name], metrics, schedule)

    def _loss(
        self, params: Mapping[str, Params], batches: Mapping[str, Minibatch], schedule: Schedule
    ) -> tuple[Values, Metrics]:
        """Return the TD loss of the mixed values, plus each policy's loss terms."""
        joint = align_seats(list(batches.values()), self.seats)
        passes = {
            name: self.policies[name].objective.forward(params[name], batch)
            for name, batch in batches.items()
        }
        # Each policy fills its seats' cells of four tables: three of action values, one of rewards.
        size = len(joint.global_state) * self.seats
        tables = []
        for cells, (name, batch) in zip(joint.cells, batches.items(), strict=True):
            values = self.algorithms[name].action_values(batch, passes[name].out)
            reward = ops.scatter(passes[name].reward, cells[batch.steps.value_index], size)
            tables.append([*(ops.scatter(x, cells, size) for x in values), reward])
        online_taken, target_taken, target_greedy, reward = (
            sum(parts[1:], parts[0]).reshape(-1, self.seats) for parts in zip(*tables, strict=True)
        )

        lead, state = self.lead, joint.global_state
        team_values = ActionValues(
            lead.mix(params[self.lead_name], online_taken, state),
            lead.mix(lead.target.params, target_taken, state),
            lead.mix(lead.target.params, target_greedy, state),
        )
        scale = self.seats * float(self.policies[self.lead_name].statistics["reward_scale"][0])
        team_reward = ops.take(reward.sum(1), joint.steps.value_index) / scale
        loss, metrics = lead.td_loss(team_values, team_reward, joint.steps)
        for name, forward in passes.items():
            objective = self.policies[name].objective
            loss = objective.add_term_losses(loss, forward.term_losses, schedule)
        return loss, detach_metrics(metrics)


def align_seats(batches: Sequence[Minibatch], seats: int) -> JointStates:
    """Match up the rows of the policies' minibatches that are from the same game and time."""
    keys, row_seats, states, links = [], [], [], []
    offset = 0
    for batch in batches:
        data, steps, rows = batch.trajectory, batch.steps, batch.steps.value_rows
        column = np.repeat(np.arange(len(data.lengths)), data.lengths)[rows]
        # An episode's ending has the tick of the next one's first step, and must come before it.
        time = 2 * data.entries.tick[rows] + ~data.entries.is_ending[rows]
        keys.append((data.game[column] << TIME_BITS) + time)
        row_seats.append(data.seat[column])
        states.append(data.entries.world.take(rows, 0))
        links.append((offset + steps.value_index, offset + steps.next_index, steps.discount))
        offset += len(rows)
    joint_keys, first_rows, joint_index = np.unique(
        np.concatenate(keys), return_index=True, return_inverse=True
    )
    index, next_index, discount = (np.concatenate(part) for part in zip(*links, strict=True))
    index, next_index = joint_index[index], joint_index[next_index]

    # Of the seats' steps from one joint state, the team takes the one that goes on soonest.
    order = np.lexsort((next_index, discount == 0, index))
    chosen = order[np.diff(index[order], prepend=-1) > 0]
    index, next_index, discount = index[chosen], next_index[chosen], discount[chosen]
    truncated = (discount > 0) & (next_index != np.append(index[1:], -1))
    team_steps = ReplaySteps(index, next_index, discount, truncated, joint_keys[index] >> TIME_BITS)

    policy_ends = np.cumsum([len(policy_keys) for policy_keys in keys])
    cells = np.split(joint_index * seats + np.concatenate(row_seats), policy_ends[:-1])
    return JointStates(cells, np.concatenate(states)[first_rows], team_steps)
