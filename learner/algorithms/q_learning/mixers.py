"""Mixers, which make a team's action value from its seats' utilities.

A mixer rises with each utility, so the seats' own best actions are also the team's best.
"""

from sparring.actors.policy import ops
from sparring.actors.policy.layers import Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.q_learning.dqn import Dqn
from sparring.protocols.arrays import Floats
from sparring.protocols.settings.schema import QSettings

WIDTH = 32  # of QMIX's hidden layer


class Vdn(Dqn):
    """Value decomposition (Sunehag et al., 2018): the team's value is the sum of the utilities."""

    trains_team = True

    def mix(self, params: Params, utilities: Values, global_state: Floats) -> Values:
        """Return the team's values [N] from `utilities` [N, S], which are 0 for an ended seat."""
        return utilities.sum(1)


class Qmix(Vdn):
    """QMIX (Rashid et al., 2018): a network with non-negative weights mixes the utilities.

    A hypernetwork makes those weights from the global state.
    """

    def __init__(self, policy: Policy, settings: QSettings) -> None:
        super().__init__(policy, settings)
        seats = 1 + len(policy.spec.others)
        self.sizes = [seats * WIDTH, WIDTH, WIDTH, 1]  # of the mixer's two weights and biases
        widths = [policy.spec.world, 2 * WIDTH, sum(self.sizes)]
        self.hypernetwork = Mlp("mixer", widths, head_gain=0.3)
        self.layers = [self.hypernetwork]

    def mix(self, params: Params, utilities: Values, global_state: Floats) -> Values:
        count = len(global_state)
        mixer = ops.to_float32(
            self.hypernetwork(params, self.policy.normalise_global_state(params, global_state))
        )
        weight_1, bias_1, weight_2, bias_2 = ops.split(mixer, self.sizes)
        weight_1 = _abs(weight_1).reshape(count, -1, WIDTH)
        hidden = _elu((utilities.reshape(count, -1, 1) * weight_1).sum(1) + bias_1)
        return (hidden * _abs(weight_2)).sum(1) + bias_2.reshape(-1)


# These two are made of the few operations that both engines can differentiate.


def _abs(x: Values) -> Values:
    return x * (ops.detach(x) > 0) - x * (ops.detach(x) < 0)


def _elu(x: Values) -> Values:
    positive = x * (ops.detach(x) > 0)
    return positive + ops.exp(x - positive) - 1
