"""Puts a policy in the logged seat, so that it sees what was seen and remembers what was done."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from actors.play.learning_player import LearningPlayer
from actors.play.network_player import NetworkPlayer
from actors.play.player import Slots
from actors.policy import ops
from actors.policy.distribution import Distribution
from actors.policy.ops import Params
from actors.policy.policy import Policy
from envs.game import View
from learner.storage.data.steps import Steps
from protocols.arrays import Floats, Ints
from protocols.errors import InputError
from protocols.messages import PolicySpec
from protocols.specs import GameSpec
from protocols.trajectory import Trajectory

BLOCK = 4096  # rows whose layers fit in the processor's cache
PICTURE_BLOCK = 256


@dataclass(frozen=True)
class Situations:
    """What a policy makes of some rows of the steps."""

    rows: slice
    features: Floats  # [N, F] of the observation
    latent: Floats  # [N, W] of the history
    draw: Floats  # [N, D] of the ensemble
    distribution: Distribution


def remembered_episodes(spec: PolicySpec) -> int:
    settings = spec.settings
    if not (settings.self_obs_mode and settings.self_action_mode):
        raise InputError(
            "This policy's history holds its opponents' own moves or views, and a seat's log does "
            "not. Judge it with sparring test, or train with --self-obs-mode --self-action-mode."
        )
    return settings.history_size if settings.across_episodes else 1


def situations(
    policy: Policy, params: Params, steps: Steps, rng: np.random.Generator
) -> Iterator[Situations]:
    """`steps` are whole histories."""
    extras, latents = _memories(policy, params, steps, rng)
    block = PICTURE_BLOCK if policy.spec.seat.observation.images else BLOCK
    for start in range(0, len(steps), block):
        rows = slice(start, start + block)
        features = policy.features(params, steps.obs[rows], extras[rows])
        latent, draw = latents[rows], extras[rows, policy.hint_size :]
        inputs = ops.concat([features, latent])
        distribution = policy.distribution(params, inputs, draw, steps.legal[rows])
        yield Situations(rows, features, latent, draw, distribution)


def as_trajectory(
    policy: Policy, params: Params, steps: Steps, rng: np.random.Generator
) -> Trajectory | None:
    """The steps as a rollout would hold them, a column for each history."""
    table = _table(policy, steps)
    player = LearningPlayer(table, policy, params, segmented=False, pays_bonus=False)
    for _ in _follow(player, steps, rng):
        pass
    player.sit(np.arange(table.count))  # Even a history that is not full is over.
    return player.cut()


def _memories(
    policy: Policy, params: Params, steps: Steps, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The extras [N, E] and latents [N, W]: all that the policy knows besides the observation."""
    extras = np.zeros((len(steps), policy.hint_size + policy.actor.draw_size), np.float32)
    latents = np.zeros(
        (len(steps), policy.encoder.latent_size if policy.encoder else 0), np.float32
    )
    if extras.size or latents.size:
        player, seen = NetworkPlayer(_table(policy, steps), policy, params), list[Floats]()
        player.witness = lambda _, latent: seen.append(latent)
        for slots, rows in _follow(player, steps, rng):
            extras[rows] = player.log.entries.extras[player.latest[slots]]
            latents[rows] = seen.pop() if seen else 0
    return extras, latents


def _table(policy: Policy, steps: Steps) -> Slots:
    """A game for each history. The other seats stay empty."""
    spec = policy.spec
    seats = (spec.seat, *(spec.others or [spec.seat] * len(spec.classes)))
    return Slots(View(GameSpec("logged", seats), int(steps.first.sum())))


def _follow(
    player: NetworkPlayer, steps: Steps, rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints]]:
    """Take the player through all histories at once. Yields the slots and rows of each decision."""
    table, starts = player.table, np.flatnonzero(steps.first)
    lengths = np.diff(starts, append=len(steps))
    player.sit(np.arange(len(starts)))
    for tick in range(lengths.max()):
        slots = np.flatnonzero(lengths > tick)
        rows = starts[slots] + tick
        opening = steps.t[rows] == 0
        table.reward[slots[opening]] = steps.early_reward[rows[opening]]
        if (acted := steps.acted[rows]).any():
            movers, moves = slots[acted], rows[acted]
            player.obs[movers] = steps.obs[moves]
            table.legal[movers, : steps.legal.shape[1]] = steps.legal[moves]
            player.decide(movers, rng)
            player.commit(movers, steps.action[moves], np.zeros(len(moves), np.float32))
            table.reward[movers] = steps.reward[moves] - steps.early_reward[moves]
            yield movers, moves
        if (last := steps.last[rows]).any():
            if steps.new_obs.size:
                player.obs[slots[last]] = steps.new_obs[rows[last]]
            player.finish(slots[last], np.zeros(last.sum()))
