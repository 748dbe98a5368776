"""The evaluator worker: plays an online test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from actors.fleet import Shared
from actors.play.arena import Arena
from actors.play.cast import Cast, MakeLearner
from actors.play.history import Forgetting
from actors.play.network_player import NetworkPlayer
from actors.workers.games import open_game
from actors.workers.isolation import Failures, import_alike, isolated
from actors.workers.online_test.results import Outcomes, summarise
from actors.workers.online_test.schedule import make_schedule, sides_of
from protocols import codec
from protocols.arrays import Array, Floats, Ints
from protocols.messages import Episodes, Lineup, Weights, sources_in
from protocols.results import TestResult
from protocols.settings.schema import EvaluatorSettings
from protocols.streams import Purpose, stream

CHEAP_WIDTH = 512


def under_test(settings: EvaluatorSettings) -> MakeLearner:
    """Makes the agent's players, which act and forget as the test's options say."""
    forgetting = Forgetting(
        settings.history_size, settings.pop_oldest_episode, settings.reward_drop_ratio
    )
    temperature = 0.0 if settings.greedy else 1.0
    return partial(NetworkPlayer, temperature=temperature, forgetting=forgetting)


class Evaluator:
    def __init__(self, settings: EvaluatorSettings, lineups: Sequence[Lineup]) -> None:
        self.settings, self.lineups = settings, lineups
        self.game = open_game(settings)
        self.schedule = make_schedule(settings, sides_of(lineups))
        import_alike(sources_in(lineups, "code"))
        self.cast = Cast(under_test(settings))
        self._arena: Arena | None = None

    def run(
        self, weights: Shared[codec.Packet], saved: Mapping[str, Shared[codec.Packet]]
    ) -> TestResult:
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
        """Every version meets the same deals, so that their results differ by less noise."""
        self.cast.use(self._as_tested(weights), saved)
        shape = self.schedule.shape
        rows = self.schedule.reshape(-1, shape[2])
        width = CHEAP_WIDTH if self.game.cheap else self.settings.games_per_shard
        width = min(width, len(rows))
        parts, failures = [], Failures()
        for start in range(0, len(rows), width):
            play = partial(self._play_rows, rows[start : start + width], start, width, dump_latents)
            parts.append(failures.retry(play, self.close))

        episodes = Episodes.join([episodes for episodes, _ in parts])
        order = np.lexsort((episodes.index, episodes.game))

        def laid_out(values: Array) -> Array:
            return values[order].reshape(shape)

        statistics = zip(self.game.spec.statistics, episodes.statistics.T, strict=True)
        steps = [step for _, witness in parts for step in witness.latents]
        return Outcomes(
            figures={"reward": laid_out(episodes.reward)} | {n: laid_out(v) for n, v in statistics},
            length=laid_out(episodes.length),
            incomplete=laid_out(episodes.incomplete),
            identified=np.concatenate([witness.identified for _, witness in parts]).reshape(shape),
            latents={key: np.concatenate([s[key] for s in steps]) for key in steps[0]}
            if steps
            else {},
            failures=failures,
        )

    def report(self, outcomes: Outcomes, version: int) -> TestResult:
        settings = self.settings
        result = summarise(outcomes) | {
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
        optima = [self._optimum(lineup) for lineup in self.lineups]
        if None not in optima:
            result["optimum"] = float(np.array(optima)[self.schedule].mean())
            result["optimum_per_opponent"] = optima
        return cast(TestResult, result)  # The game's statistics add keys of their own.

    def _optimum(self, lineup: Lineup) -> float | None:
        scripts = lineup.sources("script")
        return self.game.optimum(*scripts) if len(scripts) == 1 else None

    def _as_tested(self, weights: Weights) -> Weights:
        only_last = self.settings.last_episode_only
        specs = {
            name: replace(spec, settings=replace(spec.settings, last_episode_only=only_last))
            for name, spec in weights.specs.items()
        }
        return replace(weights, specs=specs)

    def _play_rows(
        self, rows: Ints, start: int, width: int, dump_latents: bool, attempt: int
    ) -> tuple[Episodes, "Witness"]:
        settings = self.settings
        rng = stream(settings.seed, Purpose.TEST, start, attempt)
        if self._arena is None:
            reveal = settings.needs_opponent_obs
            with isolated(stream(settings.seed, Purpose.TEST)):  # Only the first test makes it.
                batch = self.game.batch(width, reveal=reveal, step_cap=settings.step_cap)
            self._arena = Arena(self.game, batch, self.cast, settings.history_size)
        with isolated(rng):
            arena = self._arena
            arena.start(self.lineups, rows)
            witness = Witness(arena, start, dump_latents)
            while arena.running:
                arena.tick(rng)
        episodes = arena.take_episodes()
        return replace(episodes, game=episodes.game + start), witness


class Witness:
    """Notes what the agent makes of its opponents as it plays."""

    def __init__(self, arena: Arena, first_trial: int, dump_latents: bool) -> None:
        self.arena, self.first_trial, self.dump_latents = arena, first_trial, dump_latents
        self.identified = np.full(arena.schedule.shape, np.nan)  # [trials, episodes]
        self.latents: list[dict[str, Array]] = []
        self.labelled = any(max(lineup.labels) >= 0 for lineup in arena.lineups)
        for player in arena.learners.values():
            player.witness = partial(self._note, player)

    def _note(self, player: NetworkPlayer, slots: Ints, latent: Floats) -> None:
        arena = self.arena
        seats, games = np.divmod(slots, arena.table.width)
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
