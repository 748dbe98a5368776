"""Reads from an agent what it expects another seat to do next.

Few agents have an output for that, so it comes from a probe (Alain and Bengio, 2016): a regression
from the agent's latent and the other seat's observation to that seat's move, fitted on games
against the agent's training opponents. The agent itself is not changed.

The agent's own observation is left out, or in poker the prediction would give away its cards.
"""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.policy.distribution import action_features
from sparring.actors.workers.isolation import isolated
from sparring.actors.workers.recorder import RecordingPlayerFactory, with_visible_scripts
from sparring.learner.browser.match import Match
from sparring.learner.config import stored
from sparring.learner.config.generated import with_stored_partners
from sparring.learner.config.plan import load_opponents, plan_training
from sparring.learner.evaluation.planning import encode_opponents
from sparring.learner.metrics.terminal import limit_warnings
from sparring.protocols.arrays import Bools, Floats, Ints
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec
from sparring.protocols.streams import Purpose, stream

SAMPLES = 20_000  # moves to fit on
MAX_TARGETS = 2**24  # numbers, which lowers the samples for a game with very many actions
TIME_LIMIT_S = 20.0
MAX_OBSERVED = 512  # floats of the observation that the probe reads
RANDOM_FEATURES = 256  # They let a linear fit combine inputs, such as a belief and the last move.
RIDGE = 10.0
HELD_OUT_EVERY = 5  # Every fifth game is kept out of the fit, to judge it.


class ProbeInputs:
    """Gathers the probe's inputs in each game of an arena."""

    def __init__(self, arena: Arena, agent: NetworkPlayer, agent_seat: int, seat: int) -> None:
        """Follow the latent of `agent` in `agent_seat`, to predict the moves of `seat`."""
        self._arena, self._agent_seat, self._seat = arena, agent_seat, seat
        size = agent.policy.input_size - agent.policy.feature_size
        self._latent = np.zeros((arena.buffers.width, size), np.float32)  # at its latest turn
        agent.on_latent = self._on_latent

    def read(self) -> Floats:
        """Return the inputs [B, D]. They are valid in the games in which the seat is to move."""
        spec = self._arena.game.spec.seats[self._seat].observation
        floats = spec.split(self._arena.view.obs(spec)[self._seat])[0]
        return np.hstack([floats[:, :MAX_OBSERVED], self._latent])

    def append_to(self, inputs: list[Floats]) -> None:
        inputs.append(self.read())

    def _on_latent(self, slots: Ints, latent: Floats) -> None:
        seats, games = np.divmod(slots, self._arena.buffers.width)
        self._latent[games[seats == self._agent_seat]] = latent[seats == self._agent_seat]


@dataclass(frozen=True)
class Probe:
    """Ridge regression on standardised inputs and random ReLU features of them."""

    action: ActionSpec  # of the seat whose moves it predicts
    mean: Floats  # [D]
    scale: Floats  # [D]
    projection: Floats  # [D + 1, RANDOM_FEATURES]
    weights: Floats  # [D + 1 + RANDOM_FEATURES, L + R]

    @staticmethod
    def fit(action: ActionSpec, inputs: Floats, moves: Floats, rng: np.random.Generator) -> "Probe":
        """Fit to the moves [N, A] that followed the inputs [N, D]."""
        size, spread = inputs.shape[1] + 1, inputs.std(0)
        projection = rng.standard_normal((size, RANDOM_FEATURES), np.float32) / np.sqrt(size)
        parts = action, inputs.mean(0), np.where(spread > 1e-4, spread, np.inf), projection
        features = Probe(*parts, projection)._features(inputs)
        gram = (features.T @ features).astype(float) + RIDGE * np.eye(features.shape[1])
        weights = np.linalg.solve(gram, features.T @ action_features(action, moves))
        return Probe(*parts, weights.astype(np.float32))

    def predict(self, inputs: Floats, legal: Bools) -> tuple[Floats, Floats]:
        """Return the options' chances [N, L], and the expected continuous values [N, R]."""
        outputs = self._features(inputs) @ self.weights
        chances = outputs[:, : self.action.options].clip(1e-4) * legal
        for part in np.split(chances, np.cumsum(self.action.choices)[:-1], axis=1):
            part /= np.maximum(part.sum(1, keepdims=True), 1e-9)
        return chances, outputs[:, self.action.options :].clip(-1, 1)

    def _features(self, inputs: Floats) -> Floats:
        # People reach states that no training opponent does, so extremes are clipped.
        standard = np.c_[((inputs - self.mean) / self.scale).clip(-5, 5), np.ones(len(inputs))]
        return np.asarray(np.c_[standard, np.maximum(standard @ self.projection, 0)], np.float32)


def fit_probe(match: Match) -> tuple[Probe, str]:
    """Return the probe for the match's seat, and a sentence on how well it predicts."""
    if match.checkpoint is None or not set(match.agent_seats) - {match.seat}:
        raise InputError("--expectations needs a trained run in another seat. Leave it out.")
    rng, action = stream(0, Purpose.TEST), match.game.spec.seats[match.seat].action
    count = min(SAMPLES, MAX_TARGETS // (action.options + action.reals))
    with isolated(rng):
        games, inputs, moves = _play_training_opponents(match, count, rng)
    kept = rng.permutation(len(games))[:count]
    is_held_out = games[kept] % HELD_OUT_EVERY == 0
    fitted, judged = kept[~is_held_out], kept[is_held_out]
    if not (len(fitted) and len(judged)):
        raise InputError("That seat hardly ever moves in training. Leave out --expectations.")
    probe = Probe.fit(action, inputs[fitted], moves[fitted], rng)
    return probe, _describe_fit(probe, inputs[judged], moves[judged])


def expecting_seat(match: Match) -> int:
    """Return the seat of the agent whose expectations are shown."""
    return next(seat for seat in match.agent_seats if seat != match.seat)


@limit_warnings(at_most=0)
def _play_training_opponents(
    match: Match, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Return, for about `count` moves of the seat, its game [N], inputs [N, D] and move [N, A]."""
    assert match.checkpoint
    plan = plan_training(stored.prepare_resume(match.checkpoint, None)[1])
    game, agent_seat, seat = plan.game, expecting_seat(match), match.seat
    train = with_stored_partners(plan.train, match.checkpoint.origin)
    plan = replace(plan, saved=load_opponents(train, game, plan.policy_of_seat))
    is_predicted = np.arange(len(game.spec.seats)) == seat
    lineups = [
        with_visible_scripts(game, lineup, is_predicted)
        for lineup in train
        if lineup.learning[agent_seat]
    ]
    if not lineups:
        raise InputError(
            f"{match.name} never learned the seat that it has here, so it expects nothing. "
            "Choose another --seat, or leave out --expectations."
        )
    episodes = plan.settings.history_size
    trial_steps = episodes * (game.spec.max_steps or 100)
    width = int(np.clip(count // trial_steps, 64, 512)) if game.cheap else 16
    factory = RecordingPlayerFactory(game)
    factory.bot_memory.copies_all = True
    factory.use_weights(match.weights, encode_opponents(plan))
    policy = match.weights.policy_for(game.spec.seats[agent_seat]) or ""
    games: list[Ints] = []
    inputs: list[Floats] = []
    moves: list[Floats] = []
    total, deadline = 0, time.monotonic() + TIME_LIMIT_S

    with closing(game.batch(width, reveal=True, step_cap=plan.settings.step_cap)) as batch:
        arena, size = Arena(game, batch, factory, episodes), game.spec.seats[seat].action.size
        while total < count and time.monotonic() < deadline:
            drawn = np.resize(rng.permutation(len(lineups)), width)
            arena.start(lineups, np.repeat(drawn[:, None], episodes, axis=1))
            reader = ProbeInputs(arena, arena.learners[policy], agent_seat, seat)
            # The inputs are read once the agent has acted, and before the step changes the view.
            arena.on_moves = partial(reader.append_to, inputs)
            while arena.running and total < 5 * count and time.monotonic() < deadline:
                arena.tick(rng)
                games.append(moved := np.flatnonzero(batch.view.moved[seat]))
                inputs[-1] = inputs[-1][moved]
                moves.append(batch.view.action[seat, moved, :size])
                total += len(moved)
    return np.concatenate(games), np.concatenate(inputs), np.concatenate(moves)


def _describe_fit(probe: Probe, inputs: Floats, moves: Floats) -> str:
    action = probe.action
    chances, values = probe.predict(inputs, np.ones((len(inputs), action.options), bool))
    if action.choices:
        played = moves[:, 0].astype(np.int64)
        right = (chances[:, : action.choices[0]].argmax(1) == played).mean()
        return (
            f"The expectations foresee {right:.0%} of the training opponents' moves. Guessing "
            f"the commonest move gets {np.bincount(played).max() / len(played):.0%}."
        )
    played = moves.clip(-1, 1)
    explained = 1 - np.square(values - played).mean() / max(played.var(0).mean(), 1e-9)
    return f"The expectations explain {max(explained, 0):.0%} of the variance of opponents' moves."
