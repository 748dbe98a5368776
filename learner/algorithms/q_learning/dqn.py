"""Double Q-learning (van Hasselt et al., 2016) with a duelling head (Wang et al., 2016).

Q(s, a) = V(s) + A(s, a) − max A(s, ·), over the legal actions. The critic is V and the actor is A,
so acting needs only the actor. V is the greedy action's value, so a truncated episode can bootstrap
from it although its last action mask is unknown.

With prioritised replay and a different ε for each game, this is Ape-X (Horgan et al., 2018).
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.constants import ILLEGAL
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.base import Algorithm
from sparring.learner.algorithms.engine import Engine, Metrics
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.q_learning.replay import Replay
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.target_network import TargetNetwork
from sparring.protocols.arrays import Array, Bools, Floats, Ints
from sparring.protocols.settings.schema import QSettings
from sparring.protocols.trajectory import Trajectory

GREEDY_LOG_PROB = math.log(0.51)  # An action that was less likely than this counts as exploration.


class ReplaySteps(NamedTuple):
    """The Q steps of a sample from replay, of a seat or of a team. All are as in `Transitions`."""

    value_index: Ints
    next_index: Ints
    discount: Floats
    truncated: Bools
    item: Ints  # [Q] the place in the sample of the item that each step is from


class ActionValues(NamedTuple):
    """Three action values of each state, [V] each."""

    online_taken: Values  # the online network's, of the action that was taken
    target_taken: Values  # the target network's, of that action
    target_greedy: Values  # the target network's, of the online network's greedy action


class Dqn(Algorithm):
    settings_class = QSettings
    supports_fused = True
    settings: QSettings

    def __init__(self, policy: Policy, settings: QSettings) -> None:
        super().__init__(policy, settings)
        self.target = TargetNetwork(policy, settings.target_every)
        self.replay = Replay(settings)

    def begin_update(self, engine: Engine, version: int, schedule: Schedule) -> None:
        self.target.begin_update(engine, version)
        self._done = schedule.done
        # Each step's slot in the replay and its absolute TD error. The key is the number of the
        # minibatch and the first item of a thread's part, so its order is the same in every run.
        self._errors: dict[tuple[int, int], tuple[Ints, Values]] = {}

    def minibatches(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        return (sample[""] for sample in self.add_and_sample({"": data}, rng))

    def add_and_sample(
        self, data: Mapping[str, Trajectory], rng: np.random.Generator
    ) -> Iterator[dict[str, Trajectory]]:
        """Add an update's data to the replay, and yield its minibatches. Both are by policy."""
        self.replay.add(data)
        played = sum(trajectory.steps for trajectory in data.values())
        steps = self.settings.replay_ratio * played / self.settings.minibatches
        for number in range(self.settings.minibatches):
            self._sample_number = number
            self._sample = self.replay.sample(steps, self._done, rng)
            yield self._sample.data

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Metrics]:
        steps, data = batch.steps, batch.trajectory
        item = np.repeat(data.game, data.lengths)[steps.rows]
        return self.td_loss(
            self.action_values(batch, out),
            reward,
            ReplaySteps(steps.value_index, steps.next_index, steps.discount, steps.truncated, item),
        )

    def action_values(self, batch: Minibatch, out: Outputs) -> ActionValues:
        """Return the duelling head's values. Each discrete part of an action adds an advantage."""
        target = self.target.outputs(batch)
        masked = [ops.where(out.legal, ops.detach(x.actor), ILLEGAL) for x in (out, target)]
        online_taken = out.values()
        target_taken = target_greedy = target.values()
        start = 0
        for part, count in enumerate(self.policy.spec.seat.action.choices):
            # Where nothing is legal, both are the first option, and the advantages cancel.
            greedy, target_best = (x[:, start : start + count].argmax(1) + start for x in masked)
            taken = out.action[:, part] + start
            target_max = ops.pick(target.actor, target_best)
            advantage = ops.pick(out.actor, taken) - ops.pick(out.actor, greedy)
            online_taken = online_taken + ops.to_float32(advantage)
            target_taken = target_taken + ops.to_float32(ops.pick(target.actor, taken) - target_max)
            target_greedy = target_greedy + ops.to_float32(
                ops.pick(target.actor, greedy) - target_max
            )
            start += count
        # An action that was greedy when it was taken still counts as greedy. The difference from
        # today's greedy action is mostly noise.
        log_prob = batch.trajectory.entries.behaviour_log_prob.take(batch.steps.value_rows)
        explored = out.tensor(log_prob < GREEDY_LOG_PROB)
        target_taken = target_greedy + (target_taken - target_greedy) * explored
        return ActionValues(online_taken, target_taken, target_greedy)

    def td_loss(
        self, values: ActionValues, reward: Values, steps: ReplaySteps
    ) -> tuple[Values, Metrics]:
        """Return half the squared TD error of steps from the latest sample, and the metrics.

        Huber's loss would learn something nearer to the median return than to the mean.
        """
        value = ops.take(values.online_taken, steps.value_index)
        like = values.target_greedy
        error = value - n_step_targets(
            reward=reward,
            discount=ops.like(like, steps.discount),
            trace=ops.like(like, steps.discount * ~steps.truncated),
            next_greedy=ops.take(values.target_greedy, steps.next_index),
            next_taken=ops.take(values.target_taken, steps.next_index),
            n=self.settings.n_steps,
        )
        loss = (error.square() * ops.like(like, 0.5 * self._sample.weights[steps.item])).mean()
        if self.settings.prioritisation:
            # The errors stay on the device until the update ends, so that the host need not wait.
            key = self._sample_number, int(steps.item[0])
            self._errors[key] = self._sample.slots[steps.item], abs(ops.detach(error))
        return loss, {"value_loss": loss, "action_value": ops.detach(value).mean()}

    def end_update(self, schedule: Schedule) -> dict[str, Floats]:
        errors = (self._errors[key] for key in sorted(self._errors))
        self.replay.reprioritise([(slots, ops.to_host(error)) for slots, error in errors])
        annealed = min(schedule.done / self.settings.epsilon_share, 1)
        return {"epsilon": np.array([1 + (self.settings.epsilon - 1) * annealed], np.float32)}

    def state(self) -> dict[str, Array]:
        return self.target.state() | self.replay.state()

    def load(self, state: Mapping[str, Array]) -> None:
        self.target.load(state)
        self.replay.load(state)


def n_step_targets(
    *,
    reward: Values,
    discount: Values,
    trace: Values,
    next_greedy: Values,
    next_taken: Values,
    n: int,
) -> Values:
    """Return the n-step targets [Q] of steps that lie end to end. All arguments are [Q].

    `next_greedy` and `next_taken` are the next state's values of the greedy action and of the one
    that was taken. `trace` is the discount where the next row is the next step, and 0 elsewhere.

    A plain sum of rewards would learn the values of the exploring policy. So each exploring action
    on the way is corrected for by what it cost (Harutyunyan et al., 2016).
    """
    targets = one_step = reward + discount * next_greedy
    for _ in range(n - 1):
        targets = one_step + trace * (ops.concat([targets[1:], targets[:1]], 0) - next_taken)
    return targets
