"""The algorithm behind APPO, IMPALA, PPO and A2C, which differ only in their settings."""

from collections.abc import Mapping

from sparring.actors.policy import ops
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.base import Algorithm
from sparring.learner.algorithms.engine import Engine, Metrics
from sparring.learner.algorithms.fused.vtrace_loss import fused_vtrace_loss
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.target_network import TargetNetwork
from sparring.protocols.arrays import Array
from sparring.protocols.settings.schema import ActorCriticSettings


class ActorCritic(Algorithm):
    """Minimises `vtrace_loss` of loss.py, plus two optional regularisers.

    The barrier is log-barrier regularisation: minus the mean log-probability of the legal actions.
    It keeps the policy from dropping an action while it still explores.

    The magnet is the reference policy of magnetic mirror descent (Sokota et al., 2023): an earlier
    copy of the policy. A KL penalty towards it keeps self-play from going round in circles.
    """

    settings_class = ActorCriticSettings
    supports_fused = True
    settings: ActorCriticSettings

    def __init__(self, policy: Policy, settings: ActorCriticSettings) -> None:
        super().__init__(policy, settings)
        self.magnet = TargetNetwork(policy, settings.magnet_every)

    def begin_update(self, engine: Engine, version: int, schedule: Schedule) -> None:
        if self.settings.magnet_weight:
            self.magnet.begin_update(engine, version)

    def loss(
        self, params: Params, batch: Minibatch, out: Outputs, reward: Values
    ) -> tuple[Values, Metrics]:
        loss: Values
        if ops.on_host(out.actor):
            loss, metrics = fused_vtrace_loss(self.settings, batch, out, reward)
        else:
            from sparring.learner.algorithms.vtrace.loss import vtrace_loss  # It loads torch.

            loss, metrics = vtrace_loss(self.settings, batch, out, reward)
        early, late = self.settings.barrier_weight, self.settings.final_barrier_weight
        if weight := late + (early - late) * batch.schedule.exploration:
            loss = loss - weight * out.at_steps(out.mean_legal_log_prob()).mean()
        if weight := self.settings.magnet_weight:
            # On policy, half the squared log-ratio has the gradient of the KL divergence.
            log_ratio = out.at_steps(out.log_prob - self.magnet.outputs(batch).log_prob)
            loss = loss + 0.5 * weight * log_ratio.square().mean()
        return loss, metrics

    def state(self) -> dict[str, Array]:
        return self.magnet.state()

    def load(self, state: Mapping[str, Array]) -> None:
        self.magnet.load(state)
