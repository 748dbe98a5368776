"""An opponent whose network needs the observation alone. It keeps nothing, and so costs little."""

import numpy as np

from actors.play.network_player import NetworkPlayer
from actors.policy.policy import Policy
from protocols.arrays import Array, Doubles, Ints


def is_reflex(policy: Policy) -> bool:
    return policy.fused and not (policy.encoder or policy.hint_size or policy.actor.draw_size)


class ReflexPlayer(NetworkPlayer):
    def sit(self, slots: Ints) -> None:
        pass

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        table, seen = self.table, self.policy.floats(self.params, self.obs[slots])
        legal = np.ascontiguousarray(table.legal.take(slots, 0)[:, : self.action_spec.options])
        action, table.log_prob[slots] = self._choose(slots, (seen, seen[:, :0], legal), rng)
        table.action[slots, : action.shape[1]] = action

    def watch(self) -> None:
        pass

    def finish(self, slots: Ints, scores: Doubles) -> None:
        pass

    def state(self, slots: Ints) -> dict[str, Array]:
        return {}
