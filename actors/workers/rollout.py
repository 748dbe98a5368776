"""The rollout worker, which plays assignments and returns trajectories."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from sparring.actors.fleet import Shared
from sparring.actors.play.action_log import ActionLog
from sparring.actors.play.arena import Arena
from sparring.actors.play.entry_log import EntryLog
from sparring.actors.play.learning_player import LearningPlayer
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.workers.games import open_game
from sparring.actors.workers.isolation import (
    Failures,
    import_deterministically,
    instruction_set,
    isolated,
)
from sparring.protocols import codec
from sparring.protocols.arrays import Ints
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.messages import Assignment, Rollout, ShardState, Weights, sources_in
from sparring.protocols.resume_state import ResumeState
from sparring.protocols.settings.schema import PlaySettings
from sparring.protocols.streams import Purpose, stream

# A segment ends after this many ticks for each step and seat, even if the learner hardly moves.
TICKS_PER_STEP = 16
LED_SHARE = 0.5  # of the adversary's trials, at most. The lead lasts up to half of such a trial.


def trial_schedule(
    assignment: Assignment, settings: PlaySettings, rng: np.random.Generator
) -> Ints:
    """Return the line-up [B, episodes] that each game meets in each episode of its trial.

    A mixed trial gives a random share of its episodes to another game's line-up. To the agent the
    two look like one opponent that lies between them, so it cannot simply memorise a small pool. A
    switched trial changes to the other line-up once, and stays with it.

    An adversary's trial is never mixed. Some begin with another game's line-up, which leads the
    agent on before the adversary takes over.
    """
    own, shape = assignment.lineup, (len(assignment.lineup), settings.history_size)
    is_hostile = np.array([lineup.has_adversary for lineup in assignment.lineups])
    if not (settings.mixed_trials or settings.switched_trials or is_hostile.any()):
        return np.repeat(own[:, None], shape[1], axis=1)
    donors = own if is_hostile[own].all() else own[~is_hostile[own]]
    other = np.resize(rng.permutation(donors), len(own))
    learning = np.array([lineup.learning for lineup in assignment.lineups])
    can_share = (learning[own] == learning[other]).all(1) & ~is_hostile[other]
    same_seats = can_share & ~is_hostile[own]
    mixed = same_seats & (rng.random(len(own)) < settings.mixed_trials)
    share = mixed * rng.random(len(own))
    meets_other = rng.random(shape) < share[:, None]
    if settings.switched_trials:
        switched = same_seats & (rng.random(len(own)) < settings.switched_trials)
        first = rng.integers(1, max(shape[1], 2), (np.count_nonzero(switched), 1))
        meets_other[switched] = np.arange(shape[1]) >= first
    if is_hostile.any():
        led = can_share & is_hostile[own] & (rng.random(len(own)) < LED_SHARE)
        length = rng.integers(0, shape[1] // 2 + 1, (np.count_nonzero(led), 1))
        meets_other[led] = np.arange(shape[1]) < length
    return np.where(meets_other, other[:, None], own[:, None])


class RolloutWorker:
    """Plays any shard's assignment with the weights that come with it."""

    def __init__(self, settings: PlaySettings, pays_bonus: bool) -> None:
        self.settings, self.segmented = settings, bool(settings.segment_length)
        self.game = open_game(settings)
        self.player_factory = PlayerFactory(
            partial(LearningPlayer, segmented=self.segmented, pays_bonus=pays_bonus)
        )
        # A segmented shard keeps its games between assignments, so it has an arena of its own.
        # Shards that play whole trials keep nothing, and share the arena with the key None.
        self._arenas: dict[int | None, Arena] = {}
        self._next_update: dict[int, int] = {}
        self._imported: set[str] = set()
        # By policy. Whole trials leave an empty log, and growing a new one costs a tenth of a job.
        self._empty_logs: dict[str, EntryLog] = {}

    def run(
        self,
        packet: codec.Packet,
        weights: Shared[codec.Packet],
        saved: Mapping[str, Shared[codec.Packet]],
        shard_state: codec.Packet | None = None,
    ) -> codec.Packet | None:
        """Play an encoded `Assignment`, and return the encoded `Rollout`.

        Returns None if the shard has running episodes that are not on this worker. The caller must
        then call again with `shard_state`.
        """
        assignment = codec.decode(packet, Assignment)
        self.player_factory.use_weights(codec.decode(weights.get(), Weights), saved)
        if self.player_factory.weights.version != assignment.weights_version:
            raise codec.ProtocolError("an assignment came with weights of another version")

        code = sources_in(assignment.lineups, "code")
        import_deterministically(code - self._imported)
        self._imported |= code
        arena_key = assignment.shard if self.segmented else None
        if shard_state:
            self._restore(assignment, codec.decode(shard_state, ShardState))
        elif self.segmented and 0 < assignment.update != self._next_update.get(assignment.shard):
            return None

        def play(attempt: int) -> Rollout:
            key = assignment.update, assignment.shard, attempt
            rng = stream(self.settings.seed, Purpose.ROLLOUT, *key)
            continues = arena_key in self._arenas
            continues &= self._next_update.get(assignment.shard) == assignment.update
            arena = self._arena(arena_key)
            with isolated(rng):
                return self._play(assignment, arena, continues, attempt, rng)

        # Retried here, so that the shard's next assignment cannot overtake this one.
        failures = Failures()
        rollout = failures.retry(play, partial(self._close_arena, arena_key))
        return codec.encode(replace(rollout, first_error=failures.first))

    def close(self) -> None:
        for arena_key in list(self._arenas):
            self._close_arena(arena_key)

    def _play(
        self,
        assignment: Assignment,
        arena: Arena,
        continues: bool,
        attempt: int,
        rng: np.random.Generator,
    ) -> Rollout:
        """Play a segment or whole trials. With `continues`, the arena's episodes carry on."""
        settings, shard = self.settings, assignment.shard
        self._next_update[shard] = assignment.update + 1
        schedule = trial_schedule(assignment, settings, rng)
        if self.segmented and continues:
            arena.resume(assignment.lineups, schedule)
        else:
            arena.start(assignment.lineups, schedule, repeat=self.segmented)
            arena.action_log = ActionLog(arena.batch) if self.segmented else None
        arena.game_s = arena.inference_s = 0.0

        players = {n: p for n, p in arena.learners.items() if isinstance(p, LearningPlayer)}
        # As in Ape-X, each game has its own ε. They interleave, so each shard spans the range.
        ranks = shard + settings.shards * np.arange(settings.games_per_shard)
        last_rank = max(settings.games_per_update - 1, 1)
        for name, player in players.items():
            player.epsilon_exponent = 1 + settings.epsilon_ladder * ranks / last_rank
            player.log = self._empty_logs.pop(name, player.log)
        if length := settings.segment_length:
            for tick in range(1, 1 + length * len(self.game.spec.seats) * TICKS_PER_STEP):
                arena.tick(rng)
                if tick >= length and any(p.new_steps.max() >= length for p in players.values()):
                    break
        else:
            while arena.running:
                arena.tick(rng)

        trajectories = {}
        for name, player in players.items():
            if trajectory := player.take_trajectory(shard * settings.games_per_shard):
                trajectories[name] = trajectory
            if not (self.segmented or player.log.size):
                self._empty_logs[name] = player.log
        resume_state, chunks_needed = None, 0
        if arena.action_log:
            key = assignment.update, shard, attempt
            chunk, chunks_needed = arena.action_log.take_chunk(key, arena.buffers.tick)
            if arena_state := arena.state():
                arena_state.arrays["since"] = arena.action_log.trial_start.copy()
            resume_state = ResumeState([chunk], arena_state)
        return Rollout(
            update=assignment.update,
            shard=shard,
            weights_version=assignment.weights_version,
            trajectories=trajectories,
            episodes=arena.take_episodes(),
            lineups=arena.lineups,
            game_s=arena.game_s,
            inference_s=arena.inference_s,
            game_errors=attempt,
            restarted=self.segmented and not continues and assignment.update > 0,
            bookmark=resume_state,
            pages_needed=chunks_needed,
            processor=instruction_set(),
        )

    def _restore(self, assignment: Assignment, state: ShardState) -> None:
        """Rebuild the shard's running episodes. If that fails, its episodes start again."""
        shard, chunks, arena_state = assignment.shard, state.bookmark.pages, state.bookmark.standing
        self._close_arena(shard)
        if not arena_state:
            return
        arena = self._arena(shard)
        arena.action_log = action_log = ActionLog(arena.batch)
        action_log.trial_start[:] = arena_state.arrays["since"]
        import_deterministically(sources_in(state.lineups, "code"))
        with suppress(UserCodeError, InputError):  # A game that diverges may refuse the actions.
            with isolated(np.random.default_rng(0)):
                arena.start(state.lineups, arena_state.arrays["schedule"], repeat=True)
            for chunk in chunks:
                with isolated(stream(self.settings.seed, Purpose.ROLLOUT, *chunk.key)):
                    action_log.replay(arena.batch, chunk)
            if arena.restore(arena_state):
                self._next_update[shard] = assignment.update
                return
        self._close_arena(shard)

    def _arena(self, arena_key: int | None) -> Arena:
        if arena_key not in self._arenas:
            settings = self.settings
            # What a game draws as it is made must not depend on which job came first.
            with isolated(stream(settings.seed, Purpose.ROLLOUT, arena_key or 0)):
                batch = self.game.batch(
                    settings.games_per_shard,
                    reveal=settings.needs_opponent_obs,
                    step_cap=None if self.segmented else settings.step_cap,
                )
            self._arenas[arena_key] = Arena(
                self.game, batch, self.player_factory, settings.history_size
            )
        return self._arenas[arena_key]

    def _close_arena(self, arena_key: int | None) -> None:
        if arena := self._arenas.pop(arena_key, None):
            arena.batch.close()
