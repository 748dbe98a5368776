"""The play loop. Training, online tests, recording and watching all run through `Arena.tick`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from time import perf_counter

import numpy as np

from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.play.player import Player, Slots
from envs.game import Batch, Game
from protocols.arrays import Ints
from protocols.messages import Episodes, Lineup
from protocols.streams import draw_seeds

SCRIPTED = -1  # in place of a player's number


class Arena:
    """A batch of games, each working through its row of a schedule of line-ups."""

    def __init__(self, game: Game, batch: Batch, cast: Cast, trial_length: int) -> None:
        self.game, self.batch, self.cast, self.trial_length = game, batch, cast, trial_length
        self.view, self.table = batch.view, Slots(batch.view)
        self._script = cache(game.script)
        seats, width = self.view.turn.shape
        self._others = np.array([np.delete(np.arange(seats), seat) for seat in range(seats)])
        self.lineup = np.zeros(width, np.int64)  # [B] who plays now
        self.index = np.zeros(width, np.int64)  # [B] the episode's place in the schedule
        self.owner = np.full((seats, width), SCRIPTED)  # [S, B] each slot's player
        self.returns = np.zeros((seats, width))  # [S, B] so far in this episode
        self.steps = np.zeros((seats, width), np.int64)  # [S, B] so far in this episode
        self.game_s = self.inference_s = 0.0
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
        self.schedule, self._upcoming, self.repeat = schedule.copy(), schedule, repeat
        self._starting = np.arange(len(schedule))
        self._playing = len(schedule)
        self._finished: list[Episodes] = []
        self.index[:] = self.lineup[:] = 0
        self._install(tuple(lineups))

    def resume(self, lineups: Sequence[Lineup], schedule: Ints) -> None:
        """Go on with the cast's new weights. Rows that begin from now on come from `schedule`."""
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
        view = self.view
        if len(self._starting):
            self._begin_episodes(self._starting, rng)

        began = perf_counter()
        for player, slots in self._by_player(np.flatnonzero(view.turn)):
            player.act(slots, rng)
        if self.on_moves:
            self.on_moves()
        taken = view.reward * view.turn
        self.returns += taken
        view.reward -= taken
        self.steps += view.turn
        view.moved[:] = view.turn

        chosen = perf_counter()
        self.batch.step()
        stepped = perf_counter()
        for player in self._watchers:
            player.watch()
        self._starting = np.flatnonzero(view.over)
        if len(self._starting):
            self._starting = self._end_episodes(self._starting)
        self.game_s += stepped - chosen
        self.inference_s += chosen - began + perf_counter() - stepped

    def take_episodes(self) -> Episodes:
        """Those that have ended since the last call."""
        finished, self._finished = self._finished, []
        return Episodes.join(finished or [self._episodes(np.zeros(0, np.int64))])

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
        self._labels = np.array([lineup.labels for lineup in lineups]).T  # [S, line-ups]
        self._learning = np.array([lineup.learning for lineup in lineups]).T  # [S, line-ups]
        self.owner[:] = self._owners[:, self.lineup]

    def _begin_episodes(self, games: Ints, rng: np.random.Generator) -> None:
        index = self.index[games]
        if self.repeat:
            self.schedule[games[index == 0]] = self._upcoming[games[index == 0]]
        new_trial = index % self.trial_length == 0
        changes = new_trial | (self.schedule[games, index] != self.lineup[games])
        if changes.any():
            self.batch.begin_trial(games[new_trial], draw_seeds(rng, int(new_trial.sum())))
            self._seat(games[changes])
        self.returns[:, games] = self.steps[:, games] = self.view.reward[:, games] = 0
        began = perf_counter()
        self.batch.reset(games, draw_seeds(rng, len(games)))
        self.game_s += perf_counter() - began

    def _seat(self, games: Ints) -> None:
        view, table, index = self.view, self.table, self.index[games]
        lineup = self.lineup[games] = self.schedule[games, index]
        owner, slots = self._owners[:, lineup], self._slots(games)
        newcomers = (owner != self.owner[:, games]) | (index == 0)
        self.owner[:, games] = owner
        view.scripted[:, games] = owner == SCRIPTED
        view.learning[:, games] = self._learning[:, lineup]
        view.script[:, games] = self._scripts[:, lineup]
        table.labels[slots] = self._labels[:, lineup]
        shown = view.order[games][:, self._others].swapaxes(0, 1)  # [S, N, J]
        table.others[slots] = shown * table.width + games[:, None]
        for player, taken in self._by_player(slots[newcomers]):
            player.sit(taken)

    def _end_episodes(self, games: Ints) -> Ints:
        """Returns the games that go on to another episode."""
        view = self.view
        self.returns[:, games] += view.reward[:, games]
        scores = self.returns
        if self.game.score:
            column = self.game.spec.statistics.index(self.game.score)
            scores = np.tile(view.statistics[:, column], (len(scores), 1))
        for player, slots in self._by_player(self._slots(games).ravel()):
            player.finish(slots, scores.take(slots))
        self._finished.append(self._episodes(games))
        if self.on_endings:
            self.on_endings(games)
        view.over[games] = False
        self.index[games] += 1
        if self.repeat:
            self.index[games] %= self.schedule.shape[1]
        going_on: Ints = games[self.index[games] < self.schedule.shape[1]]
        self._playing -= len(games) - len(going_on)
        return going_on

    def _episodes(self, games: Ints) -> Episodes:
        returns, learning = self.returns[:, games], self._learning[:, self.lineup[games]]
        return Episodes(
            game=games,
            index=self.index[games],
            lineup=self.lineup[games],
            returns=returns.T,
            reward=(returns * learning).sum(0) / np.maximum(learning.sum(0), 1),
            length=self.steps[:, games].max(0),
            statistics=self.view.statistics[games],
            incomplete=self.view.incomplete[games],
        )

    def _slots(self, games: Ints) -> Ints:
        """[S, N]"""
        return np.arange(0, self.table.count, self.table.width)[:, None] + games

    def _by_player(self, slots: Ints) -> Iterator[tuple[Player, Ints]]:
        owners = self.owner.take(slots)
        for number, player in enumerate(self._numbered):
            if len(own := slots[owners == number]):
                yield player, own
