r"""A loss term and a reward term.

sparring train --game kuhn --loss-term examples/extending/terms.py:GuessReward \
    --reward-term examples/extending/terms.py:Boldness
"""

from sparring import Linear, LossTerm, RewardTerm


class GuessReward(LossTerm):
    """The policy's inputs must tell what the step will pay."""

    name, weight = "guess_loss", 0.5

    def __init__(self, policy, settings):
        super().__init__(policy, settings)
        self.head = Linear("guess", policy.input_size, 1, gain=0.1)
        self.layers = [self.head]

    def __call__(self, params, batch, out):
        paid = out.tensor(batch.trajectory.entries.reward[batch.steps.rows] / batch.reward_scale)
        return (self.head(params, out.step_inputs)[:, 0] - paid).square().mean()


class Boldness(RewardTerm):
    """Early in the run, an unlikely action is paid a little."""

    def __call__(self, params, batch, out):
        surprise = -out.at_steps(out.log_prob)
        return 0.05 * (1 - batch.schedule.done) * batch.reward_scale * surprise
