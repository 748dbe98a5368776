"""Double Q-learning (van Hasselt et al., 2016) with a duelling head (Wang et al., 2016).

Q(s, a) = V(s) + A(s, a) − max A(s, ·), over the legal options of each choice. The critic is V and
the actor is A, so acting needs the actor alone. And V is the greedy value, so a truncation, whose
mask nobody knows, bootstraps from it. With priorities and a ladder of ε this is Ape-X (Horgan et
al., 2018).
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from actors.policy import ops
from actors.policy.distribution import ILLEGAL
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.engines import Engine
from learner.algorithms.lagging import Lagging
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.q_learning.replay import Replay
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Algorithm, Figures
from learner.maths.n_steps import n_step_targets
from protocols.arrays import Array, Bools, Floats, Ints
from protocols.settings.schema import QSettings
from protocols.trajectory import Trajectory

LIKELY = math.log(0.51)  # A move that was less likely counts as one that explored.


class Links(NamedTuple):
    """Q steps among V places that have values, as in `Transitions`."""

    step: Ints
    following: Ints
    discount: Floats
    truncated: Bools
    item: Ints  # [Q] each step's place in the sample


class Regression(NamedTuple):
    """[Q] each. What `Dqn.regress` needs of a sample and its links."""

    step: Ints
    following: Ints
    discount: Floats
    carried: Floats
    weight: Floats
    key: tuple[int, int]  # of its errors: the minibatch, and the part of it


class Dqn(Algorithm):
    section, tapes = QSettings, True
    settings: QSettings

    def __init__(self, policy: Policy, settings: QSettings) -> None:
        super().__init__(policy, settings)
        self.target, self.replay = Lagging(policy, settings.target_every), Replay(settings)

    def begin(self, engine: Engine, version: int, schedule: Schedule) -> None:
        self.target.begin(engine, version)
        self._done, self._drawn = schedule.done, 0
        self._learned: dict[tuple[int, int], Ints] = {}  # each step's item in the replay
        self._errors: dict[tuple[int, int], Values] = {}

    def sample(self, data: Trajectory, rng: np.random.Generator) -> Iterator[Trajectory]:
        return (minibatch[""] for minibatch in self.draw({"": data}, rng))

    def draw(
        self, data: Mapping[str, Trajectory], rng: np.random.Generator
    ) -> Iterator[dict[str, Trajectory]]:
        self.replay.add(data)
        played, settings = sum(own.steps for own in data.values()), self.settings
        for self._drawn in range(settings.minibatches):
            steps = settings.replay_ratio * played / settings.minibatches
            minibatch, self._places, self._weights = self.replay.sample(steps, self._done, rng)
            yield minibatch

    def host_arrays(self, batch: Minibatch) -> Regression | None:
        steps, data = batch.steps, batch.trajectory
        item = np.repeat(data.game, data.lengths)[steps.rows]
        links = Links(steps.step, steps.following, steps.discount, steps.truncated, item)
        return self.regression(links)

    def regression(self, links: Links) -> Regression:
        """For the sample that was drawn last."""
        key, carried = (self._drawn, int(links.item[0])), links.discount * ~links.truncated
        self._learned[key], weight = self._places[links.item], 0.5 * self._weights[links.item]
        return Regression(links.step, links.following, links.discount, carried, weight, key)

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Figures]:
        links = batch.arrays(self, self.host_arrays)
        assert links
        return self.regress(*self.action_values(batch, out), reward, links)

    def action_values(self, batch: Minibatch, out: Outputs) -> tuple[Values, Values, Values]:
        """[V] Q of the action taken; the target network's of it; and its Q of our best action."""
        target, counts = self.target.outputs(batch), self.policy.spec.seat.action.choices
        ranks = [ops.where(out.legal, ops.detach(own.actor), ILLEGAL) for own in (out, target)]
        value, start = out.values(), 0
        taken = best = target.values()
        for choice, count in enumerate(counts):
            # Where nothing is legal, both are the first option, and the advantages cancel.
            ours, theirs = (x[:, start : start + count].argmax(1) + start for x in ranks)
            played, highest = out.action[:, choice] + start, ops.pick(target.actor, theirs)
            value = value + ops.single(ops.pick(out.actor, played) - ops.pick(out.actor, ours))
            taken = taken + ops.single(ops.pick(target.actor, played) - highest)
            best = best + ops.single(ops.pick(target.actor, ours) - highest)
            start += count
        # A move that was greedy then is taken for greedy now: the difference is mostly noise.
        explored = out.given.behaviour_log_prob < LIKELY
        return value, best + (taken - best) * out.tensor(explored), best

    def regress(
        self, values: Values, taken: Values, best: Values, reward: Values, links: Regression
    ) -> tuple[Values, Figures]:
        """Half the squared error: Huber's loss would learn something nearer the median."""
        value = ops.take(values, links.step)
        error = value - n_step_targets(
            reward=reward,
            discount=ops.like(best, links.discount),
            carried=ops.like(best, links.carried),
            best=ops.take(best, links.following),
            taken=ops.take(taken, links.following),
            n=self.settings.n_steps,
        )
        loss = (error.square() * ops.like(best, links.weight)).mean()
        if self.settings.prioritisation:  # The device is not waited for until the update ends.
            self._errors[links.key] = abs(ops.detach(error))
        return loss, {"value_loss": loss, "action_value": ops.detach(value).mean()}

    def end(self, schedule: Schedule) -> dict[str, Floats]:
        errors = [(self._learned[k], ops.to_host(self._errors[k])) for k in sorted(self._errors)]
        self.replay.reprioritise(errors)
        fallen = min(schedule.done / self.settings.epsilon_share, 1)
        return {"epsilon": np.array([1 + (self.settings.epsilon - 1) * fallen], np.float32)}

    def state(self) -> dict[str, Array]:
        return self.target.state() | self.replay.state()

    def load(self, state: Mapping[str, Array]) -> None:
        self.target.load(state)
        self.replay.load(state)
