"""Turns entries into levels, and adds the forecasts to recall's latent."""

from functools import partial

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.constants import NORMALISED_LIMIT
from sparring.actors.policy.encoders.base import CurrentStep, Sizes
from sparring.actors.policy.encoders.forecast.fused import kernels
from sparring.actors.policy.encoders.forecast.layout import RETURN_SCORES, make_layout, state_size
from sparring.actors.policy.encoders.recall.encoder import RecallEncoder
from sparring.actors.policy.fused.tape import Backward, call_compiled
from sparring.actors.policy.layers import Linear
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import Trajectory

GAIN = 2.0  # Chances are small beside the other inputs of the actor.
MAX_SCORE = 2.5  # A run of high rewards must not swamp the other inputs.
FAR_OUT = 1e12  # beyond every level of a reward
REWARD_SPAN = 1.5  # The reward's levels count as values from minus this to this.


class ForecastEncoder(RecallEncoder):
    """The latent gains the forecast of each level, and scores for each option.

    Those are the worth of the option's forecast by a *taste* for the levels, which is learned, the
    reward that it is forecast to bring, the weight of the evidence for that, and its returns.
    """

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        *seen, reward = variables = sizes.variables
        self.layout = layout = make_layout(variables, sizes.choices, settings.recall_window)
        self.start = self.state_size
        self.state_size += state_size(layout)
        self.options, self.levels = sum(sizes.choices), int(layout.first_level[-1])
        # A new policy leans to the reward that is forecast. Action values must start at 0.
        worth, reward_weight, evidence = 0, int(not settings.greedy_values), 0
        self.score_weights = worth, reward_weight, evidence, *[0] * RETURN_SCORES
        self.latent_size += self.levels + len(self.score_weights) * self.options
        self.shape = 1 + self.options, self.levels + RETURN_SCORES  # of a forecast
        self.taste = Linear("encoder.taste", sizes.features, self.levels, gain=0.3)
        self.layers = [*self.layers, self.taste]

        # [F, V] turns the observation's floats into its variables' values.
        self.to_values = np.zeros((max(one.stop for one in variables), len(seen)), np.float32)
        for index, one in enumerate(seen):
            self.to_values[one.start : one.stop, index] = 1 + np.arange(one.stop - one.start)
        # [O, P] turns one-hot options into their numbers.
        self.to_choices = np.zeros((self.options, layout.parts), np.float32)
        for part, (first, count) in enumerate(
            zip(layout.first_option, sizes.choices, strict=False)
        ):
            self.to_choices[first : first + count, part] = np.arange(count)
        # [L + RETURN_SCORES, 2 + RETURN_SCORES] turns a forecast into the unlearned scores.
        self.to_scores = np.zeros((self.shape[1], 2 + RETURN_SCORES), np.float32)
        paid = slice(self.levels - reward.levels, self.levels)
        self.to_scores[paid, 0] = np.linspace(-REWARD_SPAN, REWARD_SPAN, reward.levels)
        self.to_scores[paid, 1] = 1
        self.to_scores[self.levels :, 2:] = np.eye(RETURN_SCORES)
        # [3, V + P + 1] the lowest value, the step and the highest level of each column of levels
        scales = [(one.low, one.step, one.levels - 1) for one in variables]
        scales[-1:-1] = [(0, 1, count - 1) for count in sizes.choices]
        self.scales = np.array(scales, np.float32).T.copy()

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        super().add_step(params, state, slots, entry)
        self._add_entry(params, state, slots, entry, ended=False)

    def add_ending(
        self, params: Params, state: Values, slots: Values, entry: Values, clock: Values
    ) -> None:
        super().add_ending(params, state, slots, entry, clock)
        self._add_entry(params, state, slots, entry, ended=True)

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        latent, levels = super().read(params, state, slots, now), self._seen(params, now.features)
        if isinstance(state, np.ndarray):
            forecasts: Values = np.zeros((len(slots), *self.shape), np.float32)
            kernels.read(self.layout, state, self.start, slots, levels, forecasts)
        else:
            from sparring.actors.policy.encoders.forecast import plain

            own = plain.observe(self.layout, state[slots, self.start :], levels)
            state[slots] = ops.concat([state[slots, : self.start], own])
            forecasts = plain.forecast(self.layout, own)
        return self._extend(params, latent, now.features, forecasts)

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        # The forecasts have no gradient, so the CPU computes them for any device.
        entries, layout = trajectory.entries, self.layout
        values = entries.obs[:, : len(self.to_values)] @ self.to_values
        levels = self._levels([values, entries.action[:, : layout.parts], entries.reward[:, None]])
        forecasts = np.zeros((len(rows), *self.shape), np.float32)
        state, flags = np.ascontiguousarray(trajectory.state), (entries.is_first, entries.is_ending)
        kernels.unroll(
            layout, state, self.start, trajectory.lengths, levels, *flags, rows, forecasts
        )
        latent = super().unroll(params, entry, features, trajectory, rows)
        return self._extend(params, latent, ops.take(features, rows), ops.like(latent, forecasts))

    def _add_entry(
        self, params: Params, state: Values, slots: Values, entry: Values, ended: bool
    ) -> None:
        action, observed = entry[:, self.sizes.features :], self.layout.observed
        choices = action[:, : self.options] @ ops.like(entry, self.to_choices)
        scaled, (mean, scale) = action[:, self.sizes.action, None], params["reward_moments"]
        # A reward that was clipped is a rare one, and most likely the highest or the lowest.
        reward = mean + scaled * scale + (abs(scaled) >= NORMALISED_LIMIT) * scaled * FAR_OUT
        levels = self._levels([self._values(params, entry), choices, reward])
        if isinstance(state, np.ndarray):
            kernels.add_entries(self.layout, state, self.start, slots, levels, ended)
            return
        from sparring.actors.policy.encoders.forecast import plain

        own = plain.observe(self.layout, state[slots, self.start :], levels[:, :observed])
        if ended:
            own = plain.end_episode(self.layout, own)
        else:
            own = plain.act(self.layout, own, levels[:, observed:-1], levels[:, -1:])
        state[slots] = ops.concat([state[slots, : self.start], own])

    def _seen(self, params: Params, features: Values) -> Values:
        """Return the levels [N, V] of the observation's variables."""
        return self._levels([self._values(params, features)])

    def _values(self, params: Params, features: Values) -> Values:
        """Return the values [N, V] of the observation's variables, from its normalised floats."""
        size = len(self.to_values)
        floats = _restore(features[:, :size], params["obs_mean"][:size], params["obs_scale"][:size])
        return floats @ ops.like(features, self.to_values)

    def _levels(self, values: list[Values]) -> Values:
        """Return the nearest levels of the first columns, whose `values` are given in parts."""
        joined = ops.concat(values) if any(part.shape[1] for part in values) else values[0]
        low, step, top = ops.like(joined, self.scales[:, : joined.shape[1]])
        return ((joined - low) / step).round().clip(0 * top, top)

    def _extend(
        self, params: Params, latent: Values, features: Values, forecasts: Values
    ) -> Values:
        """Return the `latent` with what the `forecasts` [N, 1 + O, L + RETURN_SCORES] say."""
        taste, chances = self.taste(params, features), forecasts[..., : self.levels]
        if ops.on_host(taste):
            worth = call_compiled(partial(_worth, chances[:, 1:]), taste)
        else:
            worth = (chances[:, 1:] * taste[:, None]).sum(2)
        scores = forecasts.reshape(-1, self.shape[1]) @ ops.like(forecasts, self.to_scores)
        scores = scores.reshape(-1, 1 + self.options, 2 + RETURN_SCORES)[:, 1:].swapaxes(1, 2)
        scores = scores.reshape(-1, (2 + RETURN_SCORES) * self.options).clip(-MAX_SCORE, MAX_SCORE)
        return ops.concat([latent, GAIN * chances[:, 0], GAIN * worth, GAIN * scores])


def _restore(normalised: Values, mean: Values, scale: Values) -> Values:
    """Undo a normalisation. What it clipped was at least as far out, and most often a rare flag."""
    offset = normalised * scale
    is_short = (normalised >= NORMALISED_LIMIT) & (offset < 1 - mean)
    return mean + offset + is_short * (1 - mean - offset)


def _worth(forecasts: Floats, taste: Floats) -> tuple[Floats, Backward]:
    """Return [N, O] the product of each of `forecasts` [N, O, L] and the `taste` [N, L]."""

    def backward(gradient: Floats) -> list[Floats]:
        return [np.einsum("nol,no->nl", forecasts, gradient)]

    return np.einsum("nol,nl->no", forecasts, taste), backward
