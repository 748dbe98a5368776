"""The rollout worker: plays assignments, and answers with trajectories."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from actors.fleet import Shared
from actors.play.arena import Arena
from actors.play.cast import Cast
from actors.play.journal import Journal
from actors.play.learning_player import LearningPlayer
from actors.workers.games import open_game
from actors.workers.isolation import Failures, import_alike, isolated
from protocols import codec
from protocols.arrays import Ints
from protocols.bookmark import Bookmark
from protocols.errors import InputError, UserCodeError
from protocols.messages import Assignment, Rollout, ShardState, Weights, sources_in
from protocols.settings.schema import PlaySettings
from protocols.streams import Purpose, stream

TICKS_PER_STEP = 16  # for each seat; ends a segment in which the learner hardly ever moves


def trial_schedule(
    assignment: Assignment, settings: PlaySettings, rng: np.random.Generator
) -> Ints:
    """[B, episodes] each game's line-up.

    A mixed trial shares its episodes with another game's line-up. To the agent the two are one
    opponent that lies between them, so it cannot get by on knowing a small pool by heart.
    A switched trial goes over to the other line-up for good.
    """
    own, shape = assignment.lineup, (len(assignment.lineup), settings.history_size)
    if not (settings.mixed_trials or settings.switched_trials):
        return np.repeat(own[:, None], shape[1], axis=1)
    other = rng.permutation(own)
    learning = np.array([lineup.learning for lineup in assignment.lineups])
    same_seats = (learning[own] == learning[other]).all(1)
    mixed = same_seats & (rng.random(len(own)) < settings.mixed_trials)
    share = mixed * rng.random(len(own))
    is_others = rng.random(shape) < share[:, None]
    if settings.switched_trials:
        switched = same_seats & (rng.random(len(own)) < settings.switched_trials)
        first = rng.integers(1, max(shape[1], 2), (np.count_nonzero(switched), 1))
        is_others[switched] = np.arange(shape[1]) >= first
    return np.where(is_others, other[:, None], own[:, None])


class RolloutWorker:
    def __init__(self, settings: PlaySettings, pays_bonus: bool) -> None:
        self.settings, self.segmented = settings, bool(settings.segment_length)
        self.game = open_game(settings)
        self.cast = Cast(partial(LearningPlayer, segmented=self.segmented, pays_bonus=pays_bonus))
        # Segmented shards keep their games. Whole trials leave nothing behind, and share a batch.
        self._arenas: dict[int | None, Arena] = {}
        self._next_update: dict[int, int] = {}
        self._imported: set[str] = set()

    def run(
        self,
        packet: codec.Packet,
        weights: Shared[codec.Packet],
        saved: Mapping[str, Shared[codec.Packet]],
        shard_state: codec.Packet | None = None,
    ) -> codec.Packet | None:
        """None if the shard's running episodes are not here. Then ask again, with its state."""
        assignment = codec.decode(packet, Assignment)
        self.cast.use(codec.decode(weights.get(), Weights), saved)
        if self.cast.weights.version != assignment.weights_version:
            raise codec.ProtocolError("an assignment came with weights of another version")

        code = sources_in(assignment.lineups, "code")
        import_alike(code - self._imported)
        self._imported |= code
        home = assignment.shard if self.segmented else None
        if shard_state:
            self._restore(assignment, codec.decode(shard_state, ShardState))
        elif self.segmented and 0 < assignment.update != self._next_update.get(assignment.shard):
            return None

        def play(attempt: int) -> Rollout:
            key = assignment.update, assignment.shard, attempt
            rng = stream(self.settings.seed, Purpose.ROLLOUT, *key)
            goes_on = home in self._arenas
            goes_on &= self._next_update.get(assignment.shard) == assignment.update
            arena = self._arena(home)
            with isolated(rng):
                return self._play(assignment, arena, goes_on, attempt, rng)

        # Retried here, so that the shard's next assignment cannot overtake this one.
        failures = Failures()
        rollout = failures.retry(play, partial(self._drop, home))
        return codec.encode(replace(rollout, first_error=failures.first))

    def close(self) -> None:
        for home in list(self._arenas):
            self._drop(home)

    def _play(
        self,
        assignment: Assignment,
        arena: Arena,
        goes_on: bool,
        attempt: int,
        rng: np.random.Generator,
    ) -> Rollout:
        settings, shard = self.settings, assignment.shard
        self._next_update[shard] = assignment.update + 1
        schedule = trial_schedule(assignment, settings, rng)
        if self.segmented and goes_on:
            arena.resume(assignment.lineups, schedule)
        else:
            arena.start(assignment.lineups, schedule, repeat=self.segmented)
            arena.journal = Journal(arena.batch) if self.segmented else None
        arena.game_s = arena.inference_s = 0.0

        players = {n: p for n, p in arena.learners.items() if isinstance(p, LearningPlayer)}
        # Each shard spans the whole ladder of ε.
        rungs = shard + settings.shards * np.arange(settings.games_per_shard)
        for player in players.values():
            player.ladder = 1 + settings.epsilon_ladder * rungs / max(
                settings.games_per_update - 1, 1
            )
        if length := settings.segment_length:
            for tick in range(1, 1 + length * len(self.game.spec.seats) * TICKS_PER_STEP):
                arena.tick(rng)
                if tick >= length and any(p.new_steps.max() >= length for p in players.values()):
                    break
        else:
            while arena.running:
                arena.tick(rng)

        first = shard * settings.games_per_shard
        cuts = {name: cut for name, player in players.items() if (cut := player.cut(first))}
        bookmark, pages = None, 0
        if arena.journal:
            page, pages = arena.journal.turn_page(
                (assignment.update, shard, attempt), arena.table.tick
            )
            if standing := arena.standing():
                standing.arrays["since"] = arena.journal.since.copy()
            bookmark = Bookmark([page], standing)
        return Rollout(
            update=assignment.update,
            shard=shard,
            weights_version=assignment.weights_version,
            trajectories=cuts,
            episodes=arena.take_episodes(),
            lineups=arena.lineups,
            game_s=arena.game_s,
            inference_s=arena.inference_s,
            game_errors=attempt,
            restarted=self.segmented and not goes_on and assignment.update > 0,
            bookmark=bookmark,
            pages_needed=pages,
        )

    def _restore(self, assignment: Assignment, state: ShardState) -> None:
        """If that fails, the shard is left without games, and so begins anew."""
        shard, (pages, standing) = assignment.shard, (state.bookmark.pages, state.bookmark.standing)
        self._drop(shard)
        if not standing:
            return
        arena = self._arena(shard)
        arena.journal = journal = Journal(arena.batch)
        journal.since[:] = standing.arrays["since"]
        import_alike(sources_in(state.lineups, "code"))
        with suppress(UserCodeError, InputError):  # A game that strays may refuse the old moves.
            with isolated(np.random.default_rng(0)):
                arena.start(state.lineups, standing.arrays["schedule"], repeat=True)
            for page in pages:
                with isolated(stream(self.settings.seed, Purpose.ROLLOUT, *page.key)):
                    journal.play_again(arena.batch, page)
            if arena.restore(standing):
                self._next_update[shard] = assignment.update
                return
        self._drop(shard)

    def _arena(self, home: int | None) -> Arena:
        if home not in self._arenas:
            settings = self.settings
            # What a game draws as it is made must not depend on which job came first.
            with isolated(stream(settings.seed, Purpose.ROLLOUT, home or 0)):
                batch = self.game.batch(
                    settings.games_per_shard,
                    reveal=settings.needs_opponent_obs,
                    step_cap=None if self.segmented else settings.step_cap,
                )
            self._arenas[home] = Arena(self.game, batch, self.cast, settings.history_size)
        return self._arenas[home]

    def _drop(self, home: int | None) -> None:
        if arena := self._arenas.pop(home, None):
            arena.batch.close()
