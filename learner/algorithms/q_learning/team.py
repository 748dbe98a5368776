"""Trains all of a team's policies on one loss, from one replay of whole games.

The replay and the mixer are those of the first policy's algorithm.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from actors.policy import ops
from actors.policy.ops import Params, Values
from learner.algorithms.learner import Learner, PolicyLearner
from learner.algorithms.minibatch import Minibatch
from learner.algorithms.objective import Unrolled, detached
from learner.algorithms.q_learning.dqn import Links, Regression
from learner.algorithms.q_learning.mixers import Vdn
from learner.algorithms.q_learning.replay import Replay
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import Figures
from protocols.arrays import Floats, Ints
from protocols.messages import Weights
from protocols.trajectory import Trajectory


class Moments(NamedTuple):
    """The J moments at which some seats of a game have a value: all move at once, or all end."""

    cells: list[Ints]  # for each policy, [V] moment · S + seat
    world: Floats  # [J, any]
    links: Links  # among the moments


class Joint(NamedTuple):
    """A team's minibatch."""

    batches: dict[str, Minibatch]  # by policy
    cells: list[Ints]  # as in `Moments`
    step_cells: list[Ints]  # the same for the Q steps
    world: Floats
    links: Regression


class TeamLearner(Learner):
    def __init__(self, weights: Weights, policies: Mapping[str, PolicyLearner], seed: int) -> None:
        super().__init__(weights, policies, seed)
        self.first, self.seats = next(iter(policies)), len(weights.game.seats)
        self.algorithms = {
            n: p.algorithm for n, p in policies.items() if isinstance(p.algorithm, Vdn)
        }
        self.lead = self.algorithms[self.first]
        self.lead.replay = Replay(self.lead.settings, self.seats)

    def _learn(
        self, data: Mapping[str, Trajectory], schedule: Schedule, rng: np.random.Generator
    ) -> dict[str, dict[str, float]]:
        if not data:
            return {}
        with ExitStack() as stack:
            for name, own in self.policies.items():
                stack.enter_context(own.updating(data.get(name), schedule, self.weights.version))
            joints: Iterable[Joint]
            joints = (self._joint(sample, schedule) for sample in self.lead.draw(data, rng))
            if self.policies[self.first].stages:
                joints = self._staged(list(joints))
            for joint in joints:
                params: dict[str, Params] = {}
                for name, own in self.policies.items():
                    params[name] = own.engine.params(params.get(self.first))
                with own.engine.precision():
                    total, figures = self._loss(params, joint, schedule)
                gradients = {
                    n: p.engine.gradient(params[n], total) for n, p in self.policies.items()
                }
                for name, own in self.policies.items():
                    own.step(gradients[name], figures, schedule)
        return {name: own.figures for name, own in self.policies.items()}

    def _joint(self, data: Mapping[str, Trajectory], schedule: Schedule) -> Joint:
        batches = {
            name: own.objective.minibatch(data[name], schedule, own.statistics)
            for name, own in self.policies.items()
            if name in data
        }
        cells, world, links = line_up(list(batches.values()), self.seats)
        steps = [own[batch.steps.step] for own, batch in zip(cells, batches.values(), strict=True)]
        return Joint(batches, cells, steps, world, self.lead.regression(links))

    def _staged(self, joints: list[Joint]) -> list[Joint]:
        """As staging.py's."""
        from actors.policy.upload import upload

        arrays = [
            {name: self.policies[name].objective.host_arrays(x) for name, x in own.batches.items()}
            for own in joints
        ]
        joints, arrays = upload((joints, arrays), self.device)
        for joint, ahead in zip(joints, arrays, strict=True):
            joint.batches.update({k: replace(x, ahead=ahead[k]) for k, x in joint.batches.items()})
        return joints

    def _loss(
        self, params: Mapping[str, Params], moments: Joint, schedule: Schedule
    ) -> tuple[Values, Figures]:
        parts: dict[str, Unrolled] = {
            name: self.policies[name].objective.unroll(params[name], batch)
            for name, batch in moments.batches.items()
        }
        size, sums = len(moments.world) * self.seats, list[list[Values]]()
        for i, (name, part) in enumerate(parts.items()):
            own = self.algorithms[name].action_values(part.batch, part.out)
            paid = ops.place(part.reward, moments.step_cells[i], size)
            sums.append([*(ops.place(x, moments.cells[i], size) for x in own), paid])
        values, taken, best, paid = (
            sum(x[1:], x[0]).reshape(-1, self.seats) for x in zip(*sums, strict=True)
        )

        scale = self.seats * float(self.policies[self.first].statistics["reward_scale"][0])
        total, figures = self.lead.regress(
            self.lead.mix(params[self.first], values, moments.world),
            self.lead.mix(self.lead.target.params, taken, moments.world),
            self.lead.mix(self.lead.target.params, best, moments.world),
            ops.take(paid.sum(1), moments.links.step) / scale,
            moments.links,
        )
        for name, part in parts.items():
            total = self.policies[name].objective.total(total, part.losses, schedule)
        return total, detached(figures)


def line_up(batches: list[Minibatch], seats: int) -> Moments:
    """A team's step leads to the next moment at which any of its seats goes on."""
    keys, places, worlds, links, count = [], [], [], [], 0
    for batch in batches:
        data, steps, rows = batch.trajectory, batch.steps, batch.steps.valued
        column = np.repeat(np.arange(len(data.lengths)), data.lengths)[rows]
        # An episode's ending has the tick of the next one's first step, and comes before it.
        time = 2 * data.entries.tick[rows] + ~data.entries.is_ending[rows]
        keys.append((data.game[column] << 44) + time)
        places.append(data.seat[column])
        worlds.append(data.entries.world.take(rows, 0))
        links.append((count + steps.step, count + steps.following, steps.discount))
        count += len(rows)
    known, firsts, moment = np.unique(np.concatenate(keys), True, True)
    step, following, discount = (np.concatenate(part) for part in zip(*links, strict=True))
    step, following = moment[step], moment[following]

    order = np.lexsort((following, discount == 0, step))
    chosen = order[np.diff(step[order], prepend=-1) > 0]
    step, following, discount = step[chosen], following[chosen], discount[chosen]
    truncated = (discount > 0) & (following != np.append(step[1:], -1))
    cells = np.split(moment * seats + np.concatenate(places), np.cumsum([*map(len, keys)])[:-1])
    joint = Links(step, following, discount, truncated, known[step] >> 44)
    return Moments(cells, np.concatenate(worlds)[firsts], joint)
