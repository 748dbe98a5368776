"""The play loop. Training, online tests, recording and watching all run through `Arena.tick`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from time import perf_counter

import numpy as np

from actors.play import ledger
from actors.play.cast import Cast
from actors.play.journal import Journal, digest
from actors.play.ledger import SCRIPTED
from actors.play.network_player import NetworkPlayer
from actors.play.player import Player, Slots
from actors.play.world import World
from envs.game import Batch, Game
from protocols.arrays import Array, Bools, Doubles, Ints
from protocols.bookmark import Standing
from protocols.messages import Episodes, Lineup
from protocols.streams import draw_seeds


class Arena:
    """A batch of games, each working through its row of a schedule of line-ups."""

    def __init__(self, game: Game, batch: Batch, cast: Cast, trial_length: int) -> None:
        self.game, self.batch, self.cast, self.trial_length = game, batch, cast, trial_length
        self.view, self.table = batch.view, Slots(batch.view)
        self._script = cache(game.script)
        seats, width = self.view.turn.shape
        self._games = np.arange(width)
        self._everyone = np.ones((seats, width), bool)
        self._row_size = ledger.RETURNS + seats + len(game.spec.statistics)
        self.lineup = np.zeros(width, np.int64)  # [B] who plays now
        self.index = np.zeros(width, np.int64)  # [B] the episode's place in the schedule
        self.owner = np.full((seats, width), SCRIPTED)  # [S, B] each slot's player
        self.returns = np.zeros((seats, width))  # [S, B] so far in this episode
        self.steps = np.zeros((seats, width), np.int64)  # [S, B] so far in this episode
        self.game_s = self.inference_s = 0.0
        self.journal: Journal | None = None
        # For those who look on: called when the moves are chosen, and with games that have ended.
        self.on_moves: Callable[[], None] | None = None
        self.on_endings: Callable[[Ints], None] | None = None

    def start(self, lineups: Sequence[Lineup], schedule: Ints, *, repeat: bool = False) -> None:
        """Abandon whatever is running. Game b will play lineups[schedule[b, e]] in episode e.

        With `repeat`, a game that reaches the end of its row begins again.
        """
        self.players: dict[Hashable, Player] = {}
        self.learners: dict[str, NetworkPlayer] = {}  # by policy; kept even while out of a seat
        self.view.turn[:] = self.view.over[:] = False
        self.schedule, self._upcoming, self.repeat = schedule.copy(), schedule.copy(), repeat
        self._starting = np.arange(len(schedule))
        self._playing = len(schedule)
        self._finished: list[Doubles] = []  # the ledger's rows
        self.index[:] = self.lineup[:] = self.table.tick = 0
        self._install(tuple(lineups))

    def resume(self, lineups: Sequence[Lineup], schedule: Ints) -> None:
        """Go on with the cast's new weights. Rows that begin from now on come from `schedule`."""
        if self.lineups == tuple(lineups) and len(lineups) == 1:  # as in all self-play
            self._install(self.lineups)
            return
        running, places = np.unique(self.schedule, return_inverse=True)
        merged = list(dict.fromkeys([*(self.lineups[i] for i in running), *lineups]))
        number = {lineup: i for i, lineup in enumerate(merged)}
        renumbered = np.array([number[self.lineups[i]] for i in running])
        self.lineup = renumbered[np.searchsorted(running, self.lineup)]
        self.schedule = renumbered[places]
        self._upcoming = np.array([number[lineup] for lineup in lineups])[schedule]
        self._install(tuple(merged))

    @property
    def running(self) -> bool:
        return self._playing > 0

    def tick(self, rng: np.random.Generator) -> None:
        """Every game that is running takes one turn."""
        view, table = self.view, self.table
        if len(self._starting):
            self._begin_episodes(self._starting, rng)

        began = perf_counter()
        if table.world:
            table.world.look()
        for player, slots in self._by_player(view.turn, self._games):
            player.act(slots, rng)
        if self.on_moves:
            self.on_moves()
        if self.journal:
            self.journal.note_actions()
        ledger.count_moves(view.turn, view.moved, view.reward, self.returns, self.steps)

        chosen = perf_counter()
        self.batch.step()
        stepped = perf_counter()
        table.tick += 1
        for player in self._watchers:
            player.watch()
        (self._starting,) = view.over.nonzero()
        if len(self._starting):
            self._starting = self._end_episodes(self._starting)
        self.game_s += stepped - chosen
        self.inference_s += chosen - began + perf_counter() - stepped

    def take_episodes(self) -> Episodes:
        """Those that have ended since the last call."""
        rows, self._finished = np.concatenate([np.zeros((0, self._row_size)), *self._finished]), []
        game, index, lineup, length, incomplete = rows[:, : ledger.RETURNS].T.astype(np.int64, "C")
        last = ledger.RETURNS + len(self.owner)
        returns, learning = rows[:, ledger.RETURNS : last].T.copy(), self._learning[:, lineup]
        return Episodes(
            game=game,
            index=index,
            lineup=lineup,
            returns=returns.T,
            reward=(returns * learning).sum(0) / np.maximum(learning.sum(0), 1),
            length=length,
            statistics=rows[:, last:],
            incomplete=incomplete > 0,
        )

    def standing(self) -> Standing | None:
        """A copy of all but the games. None if a player cannot be copied."""
        own = (np.flatnonzero(self.owner == number) for number in range(len(self._numbered)))
        found = [player.state(slots) for player, slots in zip(self._numbered, own, strict=True)]
        players = [state for state in found if state is not None]
        if len(players) < len(found) or not set(self.learners.values()) <= set(self._numbered):
            return None
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        arrays |= {"starting": self._starting.copy(), "tick": np.array([self.table.tick])}
        return Standing(arrays, players, digest(self.batch))

    def restore(self, standing: Standing) -> bool:
        """After `start` with its line-ups, and once the games have been played again.

        Returns whether they have come to the same place.
        """
        if digest(self.batch) != standing.digest:
            return False
        for name, array in self._arrays().items():
            array[:] = standing.arrays[name]
        self._starting, self.table.tick = (
            standing.arrays["starting"].copy(),
            int(standing.arrays["tick"][0]),
        )
        for number, (player, state) in enumerate(
            zip(self._numbered, standing.players, strict=True)
        ):
            player.load(np.flatnonzero(self.owner == number), state)
        return True

    def _arrays(self) -> dict[str, Array]:
        table, view = self.table, self.view
        arrays = {name: getattr(self, name) for name in ("lineup", "index", "owner", "schedule")}
        arrays |= {"returns": self.returns, "steps": self.steps, "action": view.action}
        arrays |= {"labels": table.labels, "others": table.others}
        return arrays | {
            f"seen.{s}": x for s, x in enumerate(table.world.seen if table.world else ())
        }

    def _install(self, lineups: tuple[Lineup, ...]) -> None:
        """Find the line-ups' players, and make tables by line-up so that seating is array work."""
        spec, before = self.game.spec, self.players
        self.lineups, self.players, numbers = lineups, {}, dict[Hashable, int]()
        self._owners = np.full((len(spec.seats), len(lineups)), SCRIPTED)
        self._scripts = np.zeros((len(spec.seats), len(lineups), spec.script_size))
        for place, lineup in enumerate(lineups):
            for index, (occupant, seat) in enumerate(
                zip(lineup.occupants, spec.seats, strict=True)
            ):
                if occupant.kind == "script":
                    self._scripts[index, place] = self._script(occupant.source, index)
                    continue
                key = self.cast.key(occupant, seat)
                if key not in self.players:
                    name = self.cast.weights.policy_for(seat) or ""
                    kept = (
                        self.learners.get(name) if occupant.kind == "learner" else before.get(key)
                    )
                    player = kept or self.cast.player(occupant, seat, self.table, self.batch)
                    self.cast.refresh(player, occupant, seat)
                    self.players[key], numbers[key] = player, len(numbers)
                    if occupant.kind == "learner" and isinstance(player, NetworkPlayer):
                        self.learners[name] = player
                self._owners[index, place] = numbers[key]
        self._numbered = list(self.players.values())
        self._watchers = [player for player in self._numbered if player.watches]
        labels = np.array([lineup.labels for lineup in lineups]).T.copy()  # [S, line-ups]
        self._learning = np.array([lineup.learning for lineup in lineups]).T.copy()
        self._tables = self._owners, labels, self._learning, self._scripts
        self.owner[:] = self._owners[:, self.lineup]
        if any(player.log.world for player in self.learners.values()) and not self.table.world:
            self.table.world = World(self.game, self.batch)

    def _begin_episodes(self, games: Ints, rng: np.random.Generator) -> None:
        picked = np.empty((2, len(games)), np.int64)
        plan = self.index, self.lineup, self.schedule, self._upcoming, self.trial_length
        sums = self.view.reward, self.returns, self.steps
        trials, changes = ledger.open_episodes(games, *plan, *sums, picked)
        beginning, trial_seeds = picked[0, :trials], draw_seeds(rng, trials)
        if changes:
            self.batch.begin_trial(beginning, trial_seeds)
            self._seat(picked[1, :changes])
        if self.table.world:
            self.table.world.forget(games)
        began, seeds = perf_counter(), draw_seeds(rng, len(games))
        if self.journal:
            self.journal.note_resets(self.table.tick, games, seeds, beginning, trial_seeds)
        self.batch.reset(games, seeds)
        self.game_s += perf_counter() - began

    def _seat(self, games: Ints) -> None:
        view, table, (seats, width) = self.view, self.table, self.owner.shape
        newcomers = np.empty((seats, len(games)), bool)
        places = self.owner, table.labels.reshape(seats, width), view.learning, view.script
        others = table.others.reshape(seats, width, seats - 1)
        plan = self.index, self.lineup, view.order, self._tables
        ledger.seat(games, *plan, places, view.scripted, others, newcomers)
        for player, taken in self._by_player(newcomers, games):
            player.sit(taken)

    def _end_episodes(self, games: Ints) -> Ints:
        """Returns the games that go on to another episode."""
        view, rows = self.view, np.zeros((len(games), self._row_size))
        known = self.index, self.lineup, view.incomplete, view.statistics
        ledger.record_episodes(games, *known, view.reward, self.returns, self.steps, rows)
        self._finished.append(rows)
        scores = self.returns
        if self.game.score:
            column = self.game.spec.statistics.index(self.game.score)
            scores = np.tile(view.statistics[:, column], (len(scores), 1))
        if self.table.world:
            self.table.world.look()
        for player, slots in self._by_player(self._everyone, games):
            player.finish(slots, scores.take(slots))
        if self.on_endings:
            self.on_endings(games.copy())
        count = ledger.move_on(games, self.index, view.over, self.schedule.shape[1], self.repeat)
        self._playing -= len(games) - count
        return games[:count]

    def _by_player(self, chosen: Bools, games: Ints) -> Iterator[tuple[Player, Ints]]:
        """The `chosen` [S, N] slots of `games` [N]."""
        slots = np.empty(len(chosen) * len(games), np.int64)
        start, ends = 0, np.zeros(len(self._numbered) + 1, np.int64)
        ledger.group(chosen, self.owner, games, slots, ends)
        for player, end in zip(self._numbered, ends.tolist(), strict=False):
            if end > start:
                yield player, slots[start:end]
            start = end
