"""Recall's layers, and how entries become cases.

The attention between the layers runs compiled wherever it can: on NumPy arrays, and for learning on
a CPU. A GPU and an export use plain.py, which is imported only then, because it needs torch.
"""

from functools import partial

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.encoders.base import CurrentStep, Encoder, Sizes
from sparring.actors.policy.encoders.recall.fused import sequence, steps
from sparring.actors.policy.encoders.recall.layout import (
    CASE_SIZE,
    HEAD_LOG_SCALE,
    KV_SIZE,
    LOOKBACKS,
    OUT_SIZE,
    STATE_RING,
    TIME_FEATURES,
    H,
    K,
)
from sparring.actors.policy.fused.tape import call_compiled
from sparring.actors.policy.fused.weights import FlatWeights
from sparring.actors.policy.layers import Linear, Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.settings import PolicySettings
from sparring.protocols.trajectory import STEP, Trajectory


class RecallEncoder(Encoder):
    """A step becomes a case only once its outcome is known. Until then it is *pending*."""

    supports_fused = standardises_rewards = True

    def __init__(self, settings: PolicySettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = self.latent_size = settings.history_width
        case_size = sizes.entry + sizes.features + 1 + sizes.action
        self.embed = Mlp("encoder.embed", [case_size, width, CASE_SIZE], head_gain=1)
        self.obs_key = Linear("encoder.cue", sizes.features, H * K, gain=1)
        self.summarise = Mlp(
            "encoder.summarise", [sizes.features + OUT_SIZE + TIME_FEATURES, width]
        )
        self.layers = [self.embed, self.obs_key, self.summarise]
        self.window = settings.recall_window
        # Behind the ring buffer, a state holds whether a step is pending, and that step's entry.
        self.is_pending = STATE_RING + self.window * KV_SIZE
        self.pending = slice(self.is_pending + 1, self.is_pending + 1 + sizes.entry)
        self.state_size = self.pending.stop

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        params = super().initial(rng)
        # With a bias, an observation of all zeros has a key too.
        params[self.obs_key.bias][:] = 0.02 * rng.standard_normal(H * K)
        sharpness, fading, doubt = 4 + 2 * LOOKBACKS, np.full(H, 0.01), np.full(H, 0.5)
        heads = np.log([sharpness, fading, doubt]) / HEAD_LOG_SCALE
        return params | {"encoder.heads": heads.ravel().astype(np.float32)}

    def add_step(self, params: Params, state: Values, slots: Values, entry: Values) -> None:
        if isinstance(params, FlatWeights):
            steps.add_steps(*self._compiled(params), state, slots, np.ascontiguousarray(entry))
            return
        self._complete_pending(params, state, slots, entry[:, : self.sizes.features])
        state[slots, self.is_pending], state[slots, self.pending] = 1, entry

    def add_ending(
        self, params: Params, state: Values, slots: Values, entry: Values, clock: Values
    ) -> None:
        # If the seat never moved in this episode, the ending is a case of its own.
        step = ops.where(clock[:, None] > 0, state[slots, self.pending], entry)
        self._add_case(params, state, slots, step, entry)

    def read(self, params: Params, state: Values, slots: Values, now: CurrentStep) -> Values:
        if isinstance(params, FlatWeights):
            return steps.read(*self._compiled(params), state, slots, *now)
        self._complete_pending(params, state, slots, now.features)
        obs_key, heads = self.obs_key(params, now.features), self._heads(params)
        if isinstance(state, np.ndarray):
            readout: Values = steps.attend(state, slots, self.window, obs_key, heads)
        else:
            from sparring.actors.policy.encoders.recall import plain

            readout = plain.attend_step(state[slots], self.window, obs_key, heads)
        return self._latent(params, now, readout)

    def unroll(
        self, params: Params, entry: Values, features: Values, trajectory: Trajectory, rows: Ints
    ) -> Values:
        entries = trajectory.entries
        case_rows, lengths, counts = _find_cases(trajectory, rows)
        outcome_rows = case_rows + (entries.kind[case_rows] == STEP)
        step, outcome = ops.take(entry, case_rows), ops.take(entry, outcome_rows)
        step_features = step[:, : self.sizes.features]
        obs_key, embedded = self.obs_key(params, step_features), self._embed(params, step, outcome)
        inputs = ops.to_float32(obs_key), ops.to_float32(embedded), self._heads(params)

        state = np.ascontiguousarray(trajectory.state)
        if ops.on_cpu(entry):
            columns = sequence.Columns(state, self.window, lengths, counts)
            readout = call_compiled(partial(sequence.attend, columns), *inputs)
        else:
            from sparring.actors.policy.encoders.recall import plain

            readout = plain.attend_sequence(state, self.window, lengths, counts, *inputs)
        if len(rows) < len(case_rows):
            step_features = ops.take(features, rows)
            readout = ops.take(readout, np.searchsorted(case_rows, rows))
        now = CurrentStep(step_features, entries.episode[rows], entries.clock[rows])
        return self._latent(params, now, readout)

    def _compiled(self, params: FlatWeights) -> tuple[Floats, steps.Layers]:
        """Return the arguments with which one compiled call acts for all of the layers."""
        if self not in params.prepared:
            params.prepared[self] = (
                params.layout(self.embed.layers, self.embed.activated).table,
                params.layout([self.obs_key], 0).table,
                params.layout(self.summarise.layers, self.summarise.activated).table,
                params.starts["encoder.heads"],
                self.sizes.action,
                self.window,
                self.settings.history_size,
            )
        return params.flat, params.prepared[self]

    def _complete_pending(
        self, params: Params, state: Values, slots: Values, features: Values
    ) -> None:
        """Store each pending step as a case, whose outcome is the given `features` [N, F]."""
        if not isinstance(state, np.ndarray):
            # An exported graph cannot leave out rows, so it completes all and keeps those it needs.
            before, size = state[slots], (features.shape[0], self.sizes.entry - self.sizes.features)
            outcome = ops.concat([features, features.new_zeros(size)])
            self._add_case(params, state, slots, before[:, self.pending], outcome)
            state[slots] = ops.where(before[:, self.is_pending, None] > 0, state[slots], before)
        elif len(pending := state[slots, self.is_pending].nonzero()[0]):
            outcome = np.zeros((len(pending), self.sizes.entry), np.float32)
            outcome[:, : self.sizes.features] = features[pending]
            slots = slots[pending]
            self._add_case(params, state, slots, state[slots, self.pending], outcome)

    def _add_case(
        self, params: Params, state: Values, slots: Values, step: Values, outcome: Values
    ) -> None:
        """Store the case that the entries `step` and `outcome` [N, entry size] make up."""
        obs_key = self.obs_key(params, step[:, : self.sizes.features])
        embedded = self._embed(params, step, outcome)
        if isinstance(state, np.ndarray):
            steps.store_cases(state, slots, self.window, obs_key, embedded)
        else:
            from sparring.actors.policy.encoders.recall import plain

            state[slots] = plain.store_cases(state[slots], self.window, obs_key, embedded)
        state[slots, self.is_pending] = 0

    def _embed(self, params: Params, step: Values, outcome: Values) -> Values:
        """Embed the step's entry, the next features, their end flag, and action × reward."""
        action, reward = self.sizes.features, self.sizes.features + self.sizes.action
        action_reward = step[:, action:reward] * step[:, reward, None]
        ended = outcome[:, reward + 1, None]
        return self.embed(params, ops.concat([step, outcome[:, :action], ended, action_reward]))

    def _heads(self, params: Params) -> Values:
        """Return each head's sharpness, fading and doubt: [3, H]."""
        return ops.exp(HEAD_LOG_SCALE * params["encoder.heads"]).reshape(3, H)

    def _latent(self, params: Params, now: CurrentStep, readout: Values) -> Values:
        """Return the latents [N, W], given what was read from the earlier cases [N, OUT_SIZE]."""
        if isinstance(now.episode, np.ndarray):
            time: Values = steps.time_features(now.episode, now.clock, self.settings.history_size)
        else:
            from sparring.actors.policy.encoders.recall import plain

            time = plain.time_features(now.episode, now.clock, self.settings.history_size)
        return self.summarise(params, ops.concat([now.features, readout, ops.like(readout, time)]))


def _find_cases(trajectory: Trajectory, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the rows of the M cases, the cases in each column [B], and the count before each [M].

    The `rows` whose latents are wanted count as cases too. One that is no real case is the last of
    its history, so no other row attends to it.
    """
    entries = trajectory.entries
    is_case = ~entries.is_ending | (entries.clock == 0)
    is_case[rows] = True
    case_rows = np.flatnonzero(is_case)
    lengths = np.add.reduceat(is_case, trajectory.starts, dtype=np.int64)
    # The count starts at 0 where a history begins, and at the state's count where a column does.
    index, restarts = np.arange(len(case_rows)), entries.is_first[case_rows]
    start_count, column_starts = np.zeros(len(case_rows), np.int64), np.cumsum(lengths) - lengths
    start_count[column_starts], restarts[column_starts] = trajectory.state[:, 0], True
    last_restart = np.maximum.accumulate(index * restarts)
    return case_rows, lengths, index - last_restart + start_count[last_restart]
