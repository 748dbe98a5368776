"""Teacher forcing: runs a policy along logged play, taking the logged actions as its own.

The same players as in live play build the policy's history, so it sees exactly the same inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparring.actors.play.learning_player import LearningPlayer
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy import ops
from sparring.actors.policy.distribution import Distribution
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.envs.game import View
from sparring.learner.offline.datasets.steps import Steps
from sparring.protocols.arrays import Floats, Ints
from sparring.protocols.errors import InputError
from sparring.protocols.messages import PolicySpec
from sparring.protocols.specs import GameSpec
from sparring.protocols.trajectory import Trajectory

BLOCK_ROWS = 4096  # The activations of this many rows fit in the processor's cache.
IMAGE_BLOCK_ROWS = 256


@dataclass(frozen=True)
class PolicyOutputs:
    """What a policy computes for a block of N logged steps."""

    rows: slice  # of the steps
    features: Floats  # [N, F] of the observation
    latent: Floats  # [N, W] of the history
    draw: Floats  # [N, D] which picks the member of an ensemble
    distribution: Distribution


def episodes_in_history(spec: PolicySpec) -> int:
    """Return how many episodes the policy remembers. Refuse a history that no log can rebuild."""
    settings = spec.settings
    if not (settings.self_obs_mode and settings.self_action_mode):
        raise InputError(
            "This policy's history holds its opponents' own moves or views, and a seat's log does "
            "not. Judge it with sparring test, or train with --self-obs-mode --self-action-mode."
        )
    return settings.history_size if settings.across_episodes else 1


def run_policy(
    policy: Policy, params: Params, seat: str, steps: Steps, rng: np.random.Generator
) -> Iterator[PolicyOutputs]:
    """Yield the policy's outputs for `steps`, which must be whole histories, block by block."""
    extras, latents = _extras_and_latents(policy, params, seat, steps, rng)
    block = IMAGE_BLOCK_ROWS if policy.spec.seat.observation.images else BLOCK_ROWS
    for start in range(0, len(steps), block):
        rows = slice(start, start + block)
        features = policy.features(params, steps.obs[rows], extras[rows])
        latent, draw = latents[rows], extras[rows, policy.extra_feature_size :]
        inputs = ops.concat([features, latent])
        distribution = policy.distribution(params, inputs, draw, steps.legal[rows])
        yield PolicyOutputs(rows, features, latent, draw, distribution)


def to_trajectory(
    policy: Policy, params: Params, seat: str, steps: Steps, rng: np.random.Generator
) -> Trajectory | None:
    """Return whole histories as a rollout would hold them, with one column for each."""
    buffers = _make_buffers(policy, seat, steps)
    player = LearningPlayer(buffers, policy, params, segmented=False, pays_bonus=False)
    for _ in _replay(player, steps, rng):
        pass
    player.reset(
        np.arange(buffers.count)
    )  # Starting new trials ends the histories that are not full.
    return player.take_trajectory()


def _extras_and_latents(
    policy: Policy, params: Params, seat: str, steps: Steps, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the policy's inputs besides the observation: extras [N, E] and latents [N, W]."""
    extras = np.zeros(
        (len(steps), policy.extra_feature_size + policy.actor.strategy_size), np.float32
    )
    latents = np.zeros(
        (len(steps), policy.encoder.latent_size if policy.encoder else 0), np.float32
    )
    if not (policy.hint_size or policy.actor.strategy_size or latents.size):
        extras[:] = policy.spec.seat_flags(seat)
    else:
        player, new_latents = (
            NetworkPlayer(_make_buffers(policy, seat, steps), policy, params),
            list[Floats](),
        )
        player.on_latent = lambda _, latent: new_latents.append(latent)
        for slots, rows in _replay(player, steps, rng):
            extras[rows] = player.log.entries.extras[player.latest[slots]]
            latents[rows] = new_latents.pop() if new_latents else 0
    return extras, latents


def _make_buffers(policy: Policy, seat: str, steps: Steps) -> SlotBuffers:
    """Return a batch with one game for each history. Only the first seat is ever played."""
    spec = policy.spec
    seats = (replace(spec.seat, name=seat), *(spec.others or [spec.seat] * len(spec.classes)))
    return SlotBuffers(View(GameSpec("logged", seats), int(steps.first.sum())))


def _replay(
    player: NetworkPlayer, steps: Steps, rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints]]:
    """Take the player through all histories in step, and yield each tick's decisions.

    A decision is given by its slot in the player, and by its row in `steps`.
    """
    buffers, starts = player.buffers, np.flatnonzero(steps.first)
    lengths = np.diff(starts, append=len(steps))
    player.reset(np.arange(len(starts)))
    for tick in range(lengths.max()):
        slots = np.flatnonzero(lengths > tick)
        rows = starts[slots] + tick
        is_first_step = steps.t[rows] == 0
        buffers.reward[slots[is_first_step]] = steps.early_reward[rows[is_first_step]]
        if (acted := steps.acted[rows]).any():
            acting_slots, acting_rows = slots[acted], rows[acted]
            player.obs[acting_slots] = steps.obs[acting_rows]
            buffers.legal[acting_slots, : steps.legal.shape[1]] = steps.legal[acting_rows]
            player.decide(acting_slots, rng)  # The logged action replaces the one that it chooses.
            player.commit(
                acting_slots, steps.action[acting_rows], np.zeros(len(acting_rows), np.float32)
            )
            buffers.reward[acting_slots] = (
                steps.reward[acting_rows] - steps.early_reward[acting_rows]
            )
            yield acting_slots, acting_rows
        if (last := steps.last[rows]).any():
            if steps.new_obs.size:
                player.obs[slots[last]] = steps.new_obs[rows[last]]
            player.finish(slots[last], np.zeros(last.sum()))
