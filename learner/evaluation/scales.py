"""The scale of one game and one opponent: what random play earns, and the most that was seen.

A scale is a folder in the cache, named by the fingerprint of the game, the opponent and the test's
episodes. It holds the responses' runs, and a small file for each player that was measured. Files
are only ever added, so tests that run at once cannot lose each other's findings.
"""

import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from sparring.actors.play.player_factory import make_random_player
from sparring.actors.workers.games import game_fingerprint
from sparring.actors.workers.online_test.evaluator import Evaluator
from sparring.learner.config.plan import Plan
from sparring.learner.config.probe import SURVEYED_SETTINGS, measure_game
from sparring.learner.config.provenance import lineups_fingerprint
from sparring.learner.evaluation.intervals import mean_and_stderr
from sparring.learner.evaluation.planning import encode_opponents, stop_if_hung
from sparring.protocols import fingerprint
from sparring.protocols.arrays import Doubles
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.import_paths import absolute_path
from sparring.protocols.messages import Lineup, Weights, weight_sources
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.game import GameSettings

# The steps that measure a player with an opponent, by whether the game is a fast, batched one.
REFERENCE_STEPS = {True: 100_000, False: 10_000}
MIN_REFERENCE_TRIALS, MAX_REFERENCE_TRIALS = 30, 20_000
REFERENCE_SEED = 2**62  # All players meet the same deals, which are those of no default test.
MAX_HISTORY_SIZE = 100  # Longer trials would leave a response too few to learn from.
# The best must beat random play by this many standard errors. Dividing by a smaller gap would give
# wild shares.
MIN_GAP_STDERRS = 5
RANDOM = "random"


@dataclass(frozen=True, order=True)
class MeanReturn:
    """A mean return with its standard error, which is 0 if it is known exactly."""

    value: float
    stderr: float = 0.0  # NaN after a single trial

    @staticmethod
    def from_trials(returns: Doubles) -> "MeanReturn":
        return MeanReturn(*map(float, mean_and_stderr(returns)))

    def exceeds(self, other: "MeanReturn", stderrs: float = 2) -> bool:
        """Return whether this is higher than `other` by more than so many standard errors."""
        noise = stderrs * np.hypot(self.stderr, other.stderr) + 1e-9 * abs(other.value)
        return bool(self.value - other.value > noise)

    def clearly_exceeds(self, random: "MeanReturn") -> bool:
        """Return whether the lead over `random` is wide enough to divide by."""
        return self.exceeds(random, MIN_GAP_STDERRS)


@dataclass(frozen=True, order=True)
class Record:
    """What one player earned with the opponent."""

    earned: MeanReturn
    steps: int = 0  # that it trained for, if it is a response
    source: str = ""  # its run or checkpoint


class Scale:
    """Measures players in the agent's place in `lineups`, and keeps what they earned."""

    def __init__(
        self, plan: Plan, lineups: Sequence[Lineup], weights: Weights, cache: str | None
    ) -> None:
        """`weights` are any that fit the seats. `cache` is the folder of all scales."""
        settings = plan.settings
        self._plan, self._weights = plan, weights
        # The labels number the agent's training opponents, which mean nothing to other players.
        self.lineups = [replace(one, labels=(-1,) * len(one.labels), weight=1.0) for one in lineups]
        self.history_size = min(settings.episodes_per_pass, MAX_HISTORY_SIZE)
        no_rules = ("game", "game_args", "twin", *SURVEYED_SETTINGS)
        rules = {k: v for k, v in asdict(part(GameSettings, settings)).items() if k not in no_rules}
        self.key = fingerprint.of_values(
            version("sparring"),
            game_fingerprint(settings),
            rules,
            lineups_fingerprint(self.lineups),
            settings.episodes_per_pass,
        )
        cache = cache or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/sparring/responses"
        title = re.sub(r"\W+", "-", re.split(r"[/:]", settings.game)[-1])
        self.folder = absolute_path(cache) / f"{title[:60]}-{self.key}"

    @cached_property
    def random(self) -> MeanReturn:
        """What a random mover earns."""
        if not (record := self._records().get(RANDOM)):
            settings = replace(self._plan.settings, history_size=self.history_size)
            record = Record(self._play(self._weights, settings, randomly=True))
            if self.folder.exists():  # A scale with an exact response needs no folder.
                self._add(RANDOM, record)
        return record.earned

    @property
    def responses(self) -> dict[int, MeanReturn]:
        """What each trained response earned, by its steps."""
        return {one.steps: one.earned for one in self._records().values() if one.steps}

    @property
    def best(self) -> Record:
        """The highest of the responses, and of the agents that were seen to beat them."""
        return max(one for name, one in self._records().items() if name != RANDOM)

    def add_response(self, steps: int, run: Path, weights: Weights, settings: Settings) -> None:
        """Measure the response that `run` has trained with these settings."""
        settings = replace(settings, test_episodes=self._plan.settings.episodes_per_pass)
        self._add(f"response-{steps}", Record(self._measure(weights, settings), steps, str(run)))

    def add_agent(self, checkpoint: Path, weights: Weights) -> None:
        """Measure the tested agent on the responses' deals, since its test may have been lucky."""
        settings = self._plan.settings
        forgetting = [settings.pop_oldest_episode, settings.reward_drop_ratio]
        forgetting += [settings.last_episode_only]
        name = f"agent-{fingerprint.of_values(weights.sha256, settings.history_size, forgetting)}"
        if name not in self._records():
            self._add(name, Record(self._measure(weights, settings), 0, str(checkpoint)))

    def _measure(self, weights: Weights, settings: Settings) -> MeanReturn:
        """Return the better of sampled and greedy play. Training leaves a policy some noise."""
        return max(self._play(weights, replace(settings, greedy=on)) for on in (False, True))

    def _play(self, weights: Weights, settings: Settings, *, randomly: bool = False) -> MeanReturn:
        plan = self._plan
        trial_steps = measure_game(plan.game).mean_length * settings.episodes_per_pass
        trials = REFERENCE_STEPS[plan.game.cheap] / (trial_steps * len(self.lineups))
        settings = replace(
            settings,
            seed=REFERENCE_SEED,
            test_pass=int(np.clip(trials, MIN_REFERENCE_TRIALS, MAX_REFERENCE_TRIALS)),
            games_per_shard=1 if settings.one_copy else Settings.games_per_shard,
        )
        saved = {source: plan.saved[source] for source in weight_sources(self.lineups)}
        with (
            closing(Evaluator(settings, self.lineups)) as evaluator,
            stop_if_hung(settings.deadline_s),
        ):
            if randomly:
                evaluator.player_factory.make_learner = make_random_player
            outcomes = evaluator.play(weights, encode_opponents(replace(plan, saved=saved)))
        return MeanReturn.from_trials(outcomes.metrics["reward"].mean((1, 2)))

    def _records(self) -> dict[str, Record]:
        records = {}
        for file in self.folder.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):  # That player is then measured again.
                records[file.stem] = msgspec.json.decode(file.read_bytes(), type=Record)
        return records

    def _add(self, name: str, record: Record) -> None:
        write_atomically(self.folder / f"{name}.json", msgspec.json.encode(record))
