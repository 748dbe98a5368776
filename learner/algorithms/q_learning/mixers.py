"""A team's value from its seats' utilities: VDN (Sunehag et al., 2018), QMIX (Rashid et al., 2018).

Either grows with each utility, so the seats' own best actions are the team's best too.
"""

from actors.policy import ops
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch
from learner.algorithms.q_learning.dqn import Dqn
from protocols.arrays import Floats
from protocols.settings.schema import QSettings

WIDTH = 32  # of QMIX's hidden layer


class Vdn(Dqn):
    joint = True

    def host_arrays(self, batch: Minibatch) -> None:
        """The links are the team's."""

    def mix(self, params: Params, utilities: Values, world: Floats) -> Values:
        """[N] from utilities [N, S], which are 0 for a seat that has ended."""
        return utilities.sum(1)


class Qmix(Vdn):
    def __init__(self, policy: Policy, settings: QSettings) -> None:
        super().__init__(policy, settings)
        self.sizes = [(1 + len(policy.spec.others)) * WIDTH, WIDTH, WIDTH, 1]
        self.hyper = Mlp("mixer", [policy.spec.world, 2 * WIDTH, sum(self.sizes)], head_gain=0.3)
        self.layers = [self.hyper]

    def mix(self, params: Params, utilities: Values, world: Floats) -> Values:
        """A layer whose weights follow from the world, and are never negative."""
        made = ops.single(self.hyper(params, self.policy.world(params, world)))
        first, bias, second, offset = ops.split(made, self.sizes)
        weights = _size(first).reshape(len(world), -1, WIDTH)
        hidden = _elu((utilities.reshape(len(world), -1, 1) * weights).sum(1) + bias)
        return (hidden * _size(second)).sum(1) + offset.reshape(-1)


def _size(x: Values) -> Values:
    """|x|"""
    return x * (ops.detach(x) > 0) - x * (ops.detach(x) < 0)


def _elu(x: Values) -> Values:
    rising = x * (ops.detach(x) > 0)
    return rising + ops.exp(x - rising) - 1
