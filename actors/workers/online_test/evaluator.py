"""The evaluator, which plays an online test, and the worker that runs evaluators in training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from sparring.actors.fleet import Shared
from sparring.actors.play.arena import Arena
from sparring.actors.play.history import Forgetting
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import MakeLearner, PlayerFactory
from sparring.actors.workers.games import open_game
from sparring.actors.workers.isolation import Failures, import_deterministically, isolated
from sparring.actors.workers.online_test.results import Outcomes, sampled_families, summarise
from sparring.actors.workers.online_test.schedule import make_schedule, sides_of
from sparring.protocols import codec
from sparring.protocols.arrays import Array, Floats, Ints
from sparring.protocols.messages import Episodes, Lineup, Weights, sources_in
from sparring.protocols.partners import KINDS, kind_of
from sparring.protocols.results import TestResult
from sparring.protocols.settings.schema import EvaluatorSettings
from sparring.protocols.streams import Purpose, stream

CHEAP_WIDTH = 512  # games in a batch, if the game's steps are cheap
TEST, VALIDATION = "test", "validation"  # the evaluations of a training run


def evaluation_player_maker(settings: EvaluatorSettings) -> MakeLearner:
    """Return a maker of the agent's players, which act and forget as the test's options say."""
    forgetting = Forgetting(
        settings.history_size, settings.pop_oldest_episode, settings.reward_drop_ratio
    )
    temperature = 0.0 if settings.greedy else 1.0
    return partial(NetworkPlayer, temperature=temperature, forgetting=forgetting)


class Evaluator:
    """Tests weights against a fixed list of line-ups."""

    def __init__(self, settings: EvaluatorSettings, lineups: Sequence[Lineup]) -> None:
        self.settings, self.lineups = settings, lineups
        self.game = open_game(settings)
        self.schedule = make_schedule(settings, sides_of(lineups))
        import_deterministically(sources_in(lineups, "code"))
        self.player_factory = PlayerFactory(evaluation_player_maker(settings))
        self._arena: Arena | None = None

    def run(
        self, weights: Shared[codec.Packet], saved: Mapping[str, Shared[codec.Packet]]
    ) -> TestResult:
        """Play the test with encoded weights, and return its result."""
        decoded = codec.decode(weights.get(), Weights)
        return self.report(self.play(decoded, saved), decoded.version)

    def close(self) -> None:
        if self._arena:
            self._arena.batch.close()
        self._arena = None

    def play(
        self,
        weights: Weights,
        saved: Mapping[str, Shared[codec.Packet]],
        dump_latents: bool = False,
    ) -> Outcomes:
        """Play every trial of the test, and return each episode's outcome.

        Every version of the weights meets the same seeds, so that their results differ by less
        noise.
        """
        self.player_factory.use_weights(self._with_test_options(weights), saved)
        shape = self.schedule.shape
        trials = self.schedule.reshape(-1, shape[2])
        width = CHEAP_WIDTH if self.game.cheap else self.settings.games_per_shard
        width = min(width, len(trials))
        parts, failures = [], Failures()
        for start in range(0, len(trials), width):
            play = partial(
                self._play_trials, trials[start : start + width], start, width, dump_latents
            )
            parts.append(failures.retry(play, self.close))

        episodes = Episodes.join([episodes for episodes, _ in parts])
        order = np.lexsort((episodes.index, episodes.game))

        def by_trial(values: Array) -> Array:
            return values[order].reshape(shape)

        statistics = zip(self.game.spec.statistics, episodes.statistics.T, strict=True)
        steps = [step for _, tracker in parts for step in tracker.latents]
        latents = (
            {key: np.concatenate([s[key] for s in steps]) for key in steps[0]} if steps else {}
        )
        return Outcomes(
            metrics={"reward": by_trial(episodes.reward)} | {n: by_trial(v) for n, v in statistics},
            length=by_trial(episodes.length),
            incomplete=by_trial(episodes.incomplete),
            identified=np.concatenate([tracker.identified for _, tracker in parts]).reshape(shape),
            latents=latents,
            returns=episodes.returns[order].reshape(*shape, -1),
            failures=failures,
        )

    def report(self, outcomes: Outcomes, version: int) -> TestResult:
        """Summarise the outcomes of the weights of this `version`, with the test's settings."""
        settings = self.settings
        result = summarise(outcomes, sampled_families(self.lineups)) | {
            "weights_version": version,
            "opponents": [lineup.name for lineup in self.lineups],
            "passes": settings.test_pass,
            "episodes": settings.episodes_per_pass,
            "seed": settings.seed,
            "greedy": settings.greedy,
            # Results must say so when the history holds more than the seat can see.
            "privileged_history": not (settings.self_obs_mode and settings.self_action_mode),
            "opponents_in_training": sum(lineup.in_training for lineup in self.lineups),
        }
        if by_kind := _reward_by_kind(self.lineups, outcomes.metrics["reward"], self.schedule):
            result["generated"] = by_kind
        optima = [self._optimum(lineup) for lineup in self.lineups]
        if None not in optima:
            result["optimum"] = float(np.array(optima)[self.schedule].mean())
            result["optimum_per_opponent"] = optima
        return cast(TestResult, result)  # The game's statistics add keys of their own.

    def _optimum(self, lineup: Lineup) -> float | None:
        """Return the best response's mean return against the line-up, if the game knows it."""
        scripts = lineup.sources("script")
        return self.game.optimum(*scripts) if len(scripts) == 1 else None

    def _with_test_options(self, weights: Weights) -> Weights:
        only_last = self.settings.last_episode_only
        specs = {
            name: replace(spec, settings=replace(spec.settings, last_episode_only=only_last))
            for name, spec in weights.specs.items()
        }
        return replace(weights, specs=specs)

    def _play_trials(
        self, trials: Ints, start: int, width: int, dump_latents: bool, attempt: int
    ) -> tuple[Episodes, "BeliefTracker"]:
        """Play `trials` [N, episodes] in one batch. The first has the number `start`."""
        settings = self.settings
        rng = stream(settings.seed, Purpose.TEST, start, attempt)
        if self._arena is None:
            reveal = settings.needs_opponent_obs
            # Only the first test makes the batch, so that must not draw from the test's stream.
            with isolated(stream(settings.seed, Purpose.TEST)):
                batch = self.game.batch(width, reveal=reveal, step_cap=settings.step_cap)
            self._arena = Arena(self.game, batch, self.player_factory, settings.history_size)
        with isolated(rng):
            arena = self._arena
            arena.start(self.lineups, trials)
            tracker = BeliefTracker(arena, start, dump_latents)
            while arena.running:
                arena.tick(rng)
        episodes = arena.take_episodes()
        return replace(episodes, game=episodes.game + start), tracker


def _reward_by_kind(lineups: Sequence[Lineup], reward: Array, schedule: Ints) -> dict[str, float]:
    """Return the mean `reward` with each kind of generated partner. `schedule` has its shape."""
    kinds = np.array([kind_of(lineup) or "" for lineup in lineups])[schedule]
    return {kind: float(reward[kinds == kind].mean()) for kind in KINDS if (kinds == kind).any()}


class BeliefTracker:
    """Records whether the agent identifies its opponents, and its latents if they are wanted."""

    def __init__(self, arena: Arena, first_trial: int, dump_latents: bool) -> None:
        self.arena, self.first_trial, self.dump_latents = arena, first_trial, dump_latents
        self.identified = np.full(arena.schedule.shape, np.nan)  # [trials, episodes]
        self.latents: list[dict[str, Array]] = []
        self.labelled = any(max(lineup.labels) >= 0 for lineup in arena.lineups)
        for player in arena.learners.values():
            player.on_latent = partial(self._on_latent, player)

    def _on_latent(self, player: NetworkPlayer, slots: Ints, latent: Floats) -> None:
        arena = self.arena
        seats, games = np.divmod(slots, arena.buffers.width)
        if self.labelled and player.policy.identifier:
            labels = player.labels(slots)
            beliefs = enumerate(player.beliefs(latent))
            hits = sum(belief.argmax(1) == labels[:, j] for j, belief in beliefs if belief.size)
            known = (labels >= 0).sum(1)
            self.identified[games, arena.index[games]] = hits / np.where(known, known, np.nan)
        if self.dump_latents:
            self.latents.append(
                {
                    "latent": latent.copy(),
                    "trial": games + self.first_trial,
                    "episode": arena.index[games],
                    "step": arena.steps.take(slots),
                    "seat": seats,
                    "opponent": arena.lineup[games],
                }
            )


class EvaluationSpec(NamedTuple):
    """The settings and line-ups of one evaluation."""

    settings: EvaluatorSettings
    lineups: Sequence[Lineup]


class EvaluatorWorker:
    """What an evaluator actor runs during training. It holds an `Evaluator` for each name."""

    def __init__(self, specs: Mapping[str, EvaluationSpec]) -> None:
        self._evaluators = {name: Evaluator(*spec) for name, spec in specs.items()}

    def run(
        self, weights: Shared[codec.Packet], saved: Mapping[str, Shared[codec.Packet]], name: str
    ) -> TestResult:
        return self._evaluators[name].run(weights, saved)

    def close(self) -> None:
        for evaluator in self._evaluators.values():
            evaluator.close()
