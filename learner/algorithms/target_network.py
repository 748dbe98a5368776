"""An earlier copy of the weights: Q-learning's target network, or the actor-critic's magnet."""

from collections.abc import Mapping

from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.engine import Engine
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.protocols.arrays import Array, Floats

STATE_PREFIX = "lagging."  # of its keys in a checkpoint


class TargetNetwork:
    def __init__(self, policy: Policy, copy_every: int) -> None:
        self.policy = policy
        self.copy_every = copy_every  # in updates
        self.arrays: dict[str, Floats] = {}

    def begin_update(self, engine: Engine, version: int) -> None:
        """Copy the engine's weights if that is due, and set `params` for this update."""
        if version % self.copy_every == 0 or not self.arrays:
            self.arrays = engine.arrays()
        self.params = engine.constant_params(self.arrays)

    def outputs(self, batch: Minibatch) -> Outputs:
        return Outputs(self.policy, self.params, batch)

    def state(self) -> dict[str, Array]:
        return {STATE_PREFIX + name: array for name, array in self.arrays.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        self.arrays = {
            key.removeprefix(STATE_PREFIX): array
            for key, array in state.items()
            if key.startswith(STATE_PREFIX)
        }
