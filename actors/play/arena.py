"""The play loop. Training, online tests, recording and watching all run through `Arena.tick`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from time import perf_counter

import numpy as np

from sparring.actors.play import bookkeeping
from sparring.actors.play.action_log import ActionLog, view_digest
from sparring.actors.play.bookkeeping import SCRIPTED
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player import Player
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.play.slots import GlobalState, SlotBuffers
from sparring.envs.game import Batch, Game
from sparring.protocols.arrays import Array, Bools, Doubles, Ints
from sparring.protocols.messages import Episodes, Lineup, Occupant
from sparring.protocols.partners import KINDS, Partner
from sparring.protocols.resume_state import ArenaState
from sparring.protocols.specs import SeatSpec
from sparring.protocols.streams import draw_seeds


class Arena:
    """Plays a batch of games, each of which works through its own row of a schedule of line-ups.

    Call `start`, then `tick` while it is `running`, then `take_episodes`. A trial is `trial_length`
    episodes.
    """

    def __init__(
        self, game: Game, batch: Batch, player_factory: PlayerFactory, trial_length: int
    ) -> None:
        self.game, self.batch = game, batch
        self.player_factory, self.trial_length = player_factory, trial_length
        self.view, self.buffers = batch.view, SlotBuffers(batch.view)
        self._script = cache(game.script)
        seats, width = self.view.turn.shape
        self._games = np.arange(width)
        self._all_slots = np.ones((seats, width), bool)
        self._row_size = bookkeeping.RETURNS + seats + len(game.spec.statistics)
        self.lineup = np.zeros(width, np.int64)  # [B] the current line-up, in `lineups`
        self.index = np.zeros(width, np.int64)  # [B] the episode's place in the schedule
        self.owner = np.full((seats, width), SCRIPTED)  # [S, B] the number of each slot's player
        self.returns = np.zeros((seats, width))  # [S, B] so far in this episode
        self.steps = np.zeros((seats, width), np.int64)  # [S, B] so far in this episode
        self.game_s = self.inference_s = 0.0  # seconds spent in the games, and in the players
        self.action_log: ActionLog | None = None
        # Hooks for observers. One is called once the actions are chosen, before the batch steps.
        # The other is called with the games whose episodes have just ended.
        self.on_moves: Callable[[], None] | None = None
        self.on_endings: Callable[[Ints], None] | None = None

    def start(self, lineups: Sequence[Lineup], schedule: Ints, *, repeat: bool = False) -> None:
        """Abandon any running episodes. Game b will play `lineups[schedule[b, e]]` in episode e.

        With `repeat`, a game that reaches the end of its row starts the row again.
        """
        self.players: dict[Hashable, Player] = {}
        self.learners: dict[str, NetworkPlayer] = {}  # by policy; kept even while out of a seat
        self.view.turn[:] = self.view.over[:] = False
        self.schedule, self._upcoming, self.repeat = schedule.copy(), schedule.copy(), repeat
        self._starting = np.arange(len(schedule))  # the games that the next tick resets
        self._playing = len(schedule)
        self._finished: list[Doubles] = []  # a row for each episode that has ended
        self.index[:] = self.lineup[:] = self.buffers.tick = 0
        self._set_lineups(tuple(lineups))

    def resume(self, lineups: Sequence[Lineup], schedule: Ints) -> None:
        """Continue with the factory's new weights. Rows that begin from now on use `schedule`."""
        if self.lineups == tuple(lineups) and len(lineups) == 1:  # Self-play takes this path.
            self._set_lineups(self.lineups)
            return
        # Running trials keep their line-ups, so the old and the new ones are numbered together.
        running, places = np.unique(self.schedule, return_inverse=True)
        merged = list(dict.fromkeys([*(self.lineups[i] for i in running), *lineups]))
        number = {lineup: i for i, lineup in enumerate(merged)}
        renumbered = np.array([number[self.lineups[i]] for i in running])
        self.lineup = renumbered[np.searchsorted(running, self.lineup)]
        self.schedule = renumbered[places]
        self._upcoming = np.array([number[lineup] for lineup in lineups])[schedule]
        self._set_lineups(tuple(merged))

    @property
    def running(self) -> bool:
        """Whether any game has an episode left to play."""
        return self._playing > 0

    def begin_episodes(self, rng: np.random.Generator) -> None:
        """Do the next tick's resets now, so that a person can see the game before they move."""
        if len(self._starting):
            self._begin_episodes(self._starting, rng)
            self._starting = self._starting[:0]

    def tick(self, rng: np.random.Generator) -> None:
        """Play one turn in every running game: reset, act, step, and close finished episodes."""
        view, buffers = self.view, self.buffers
        if len(self._starting):
            self._begin_episodes(self._starting, rng)

        began = perf_counter()
        if buffers.global_state:
            buffers.global_state.update()
        for player, slots in self._by_player(view.turn, self._games):
            player.act(slots, rng)
        if self.on_moves:
            self.on_moves()
        if self.action_log:
            self.action_log.log_actions()
        bookkeeping.count_moves(view.turn, view.moved, view.reward, self.returns, self.steps)

        chosen = perf_counter()
        self.batch.step()
        stepped = perf_counter()
        buffers.tick += 1
        for player in self._observers:
            player.observe_others()
        (self._starting,) = view.over.nonzero()
        if len(self._starting):
            self._starting = self._end_episodes(self._starting)
        self.game_s += stepped - chosen
        self.inference_s += chosen - began + perf_counter() - stepped

    def take_episodes(self) -> Episodes:
        """Return the episodes that have ended since the last call."""
        rows = np.concatenate([np.zeros((0, self._row_size)), *self._finished])
        self._finished = []
        first, last = bookkeeping.RETURNS, bookkeeping.RETURNS + len(self.owner)
        game, index, lineup, length, incomplete = rows[:, :first].T.astype(np.int64, "C")
        returns, learning = rows[:, first:last].T.copy(), self._learning[:, lineup]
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

    def state(self) -> ArenaState | None:
        """Return a copy of everything but the games, or None if a player cannot be copied."""
        if not set(self.learners.values()) <= set(self._player_list):
            return None  # A learner without a seat has memories too, which would be lost.
        players = []
        for number, player in enumerate(self._player_list):
            if (memory := player.state(slots := self._slots_of(number))) is None:
                return None
            players.append(memory | {"slots": slots})
        arrays = {name: array.copy() for name, array in self._state_arrays().items()}
        arrays |= {"starting": self._starting.copy(), "tick": np.array([self.buffers.tick])}
        return ArenaState(arrays, players, view_digest(self.batch))

    def restore(self, state: ArenaState) -> bool:
        """Load `state`, after `start` with its line-ups and a replay of its games' actions.

        Returns False, and loads nothing, if the replay did not reach the same state.
        """
        if view_digest(self.batch) != state.digest:
            return False
        for name, array in self._state_arrays().items():
            array[:] = state.arrays.get(name, 0)
        self._starting = state.arrays["starting"].copy()
        self.buffers.tick = int(state.arrays["tick"][0])
        for number, (player, memory) in enumerate(
            zip(self._player_list, state.players, strict=True)
        ):
            player.load(memory.get("slots", np.flatnonzero(self.owner == number)), memory)
        return True

    def _slots_of(self, player: int) -> Ints:
        """Return the slots that the player holds, may return to, or has an unsent step in."""
        slots = np.flatnonzero((self._owners == player)[:, self.schedule].any(2))
        own = self._player_list[player]
        if isinstance(own, NetworkPlayer) and own in self.learners.values():
            return np.union1d(slots, np.flatnonzero(own.latest >= 0))
        return slots

    def _state_arrays(self) -> dict[str, Array]:
        """Return the live arrays that `state` copies. Their keys are stored in checkpoints."""
        buffers, view = self.buffers, self.view
        arrays = {name: getattr(self, name) for name in ("lineup", "index", "owner", "schedule")}
        arrays |= {"returns": self.returns, "steps": self.steps, "action": view.action}
        arrays |= {"labels": buffers.labels, "others": buffers.others}
        arrays |= {"partner": buffers.partner, "trial_seed": buffers.trial_seed}
        if buffers.global_state:
            arrays |= {f"seen.{s}": x for s, x in enumerate(buffers.global_state.last_seen)}
        return arrays

    def _set_lineups(self, lineups: tuple[Lineup, ...]) -> None:
        """Find the line-ups' players, and build the arrays from which seats are assigned."""
        spec, previous = self.game.spec, self.players
        self.lineups, self.players = lineups, {}
        numbers: dict[Hashable, int] = {}
        self._owners = np.full((len(spec.seats), len(lineups)), SCRIPTED)
        self._scripts = np.zeros((len(spec.seats), len(lineups), spec.script_size))
        self._partners = np.zeros((len(spec.seats), len(lineups), 3), np.int64)
        for place, lineup in enumerate(lineups):
            for index, (occupant, seat) in enumerate(
                zip(lineup.occupants, spec.seats, strict=True)
            ):
                if occupant.kind == "script":
                    self._scripts[index, place] = self._script(occupant.source, index)
                    continue
                if partner := Partner.parse(occupant.partner):
                    number = -1 if partner.number is None else partner.number
                    kind = list(KINDS).index(partner.kind)
                    self._partners[index, place] = kind, number, partner.held_out
                key = self.player_factory.key(occupant, seat)
                if key not in self.players:
                    self.players[key] = self._player_for(occupant, seat, previous.get(key))
                    numbers[key] = len(numbers)
                self._owners[index, place] = numbers[key]
        self._has_partners = any(lineup.sources("generated") for lineup in lineups)
        self._player_list = list(self.players.values())
        self._observers = [player for player in self._player_list if player.observes_others]
        labels = np.array([lineup.labels for lineup in lineups]).T.copy()  # [S, line-ups]
        self._learning = np.array([lineup.learning for lineup in lineups]).T.copy()
        self._by_lineup = self._owners, labels, self._learning, self._scripts
        self.owner[:] = self._owners[:, self.lineup]
        has_central_critic = any(player.log.global_state_size for player in self.learners.values())
        if has_central_critic and not self.buffers.global_state:
            self.buffers.global_state = GlobalState(self.game, self.batch)

    def _player_for(self, occupant: Occupant, seat: SeatSpec, previous: Player | None) -> Player:
        """Return the occupant's player with up-to-date weights, reusing one if there is one."""
        factory, learns = self.player_factory, occupant.kind in ("learner", "adversary")
        policy = factory.current_policy(occupant, seat)
        kept = self.learners.get(policy) if learns else previous
        player = kept or factory.player(occupant, seat, self.buffers, self.batch)
        factory.refresh(player, occupant, seat)
        if learns and isinstance(player, NetworkPlayer):
            self.learners[policy] = player
        return player

    def _begin_episodes(self, games: Ints, rng: np.random.Generator) -> None:
        picked = np.empty((2, len(games)), np.int64)
        schedule = self.index, self.lineup, self.schedule, self._upcoming, self.trial_length
        totals = self.view.reward, self.returns, self.steps
        trials, changes = bookkeeping.begin_episodes(games, *schedule, *totals, picked)
        trial_games, trial_seeds = picked[0, :trials], draw_seeds(rng, trials)
        if changes:
            self.buffers.trial_seed[trial_games] = trial_seeds
            self.batch.begin_trial(trial_games, trial_seeds)
            self._assign_seats(picked[1, :changes])
        if self.buffers.global_state:
            self.buffers.global_state.clear(games)
        began, seeds = perf_counter(), draw_seeds(rng, len(games))
        if self.action_log:
            self.action_log.log_resets(self.buffers.tick, games, seeds, trial_games, trial_seeds)
        self.batch.reset(games, seeds)
        self.game_s += perf_counter() - began

    def _assign_seats(self, games: Ints) -> None:
        """Seat the current line-up in each of `games`, and reset the players that are new."""
        view, buffers, (seats, width) = self.view, self.buffers, self.owner.shape
        is_new = np.empty((seats, len(games)), bool)
        targets = self.owner, buffers.labels.reshape(seats, width), view.learning, view.script
        others = buffers.others.reshape(seats, width, seats - 1)
        sources = self.index, self.lineup, self.schedule, buffers.trial, view.order, self._by_lineup
        bookkeeping.assign_seats(games, *sources, targets, view.scripted, others, is_new)
        if self._has_partners:  # One player plays them all, so a new partner is no new owner.
            seated = buffers.partner.reshape(seats, width, -1)
            partners = self._partners[:, self.lineup[games]]
            is_new |= (partners != seated[:, games]).any(2)
            seated[:, games] = partners
        for player, taken in self._by_player(is_new, games):
            player.reset(taken)

    def _end_episodes(self, games: Ints) -> Ints:
        """Record the finished episodes of `games`, and return those that have another to play."""
        view, rows = self.view, np.zeros((len(games), self._row_size))
        known = self.index, self.lineup, view.incomplete, view.statistics
        bookkeeping.record_episodes(games, *known, view.reward, self.returns, self.steps, rows)
        self._finished.append(rows)
        scores = self.returns
        if self.game.score:
            column = self.game.spec.statistics.index(self.game.score)
            scores = np.tile(view.statistics[:, column], (len(scores), 1))
        if self.buffers.global_state:
            self.buffers.global_state.update()
        for player, slots in self._by_player(self._all_slots, games):
            player.finish(slots, scores.take(slots))
        if self.on_endings:
            self.on_endings(games.copy())
        count = bookkeeping.advance_schedule(
            games, self.index, view.over, self.schedule.shape[1], self.repeat
        )
        self._playing -= len(games) - count
        return games[:count]

    def _by_player(self, chosen: Bools, games: Ints) -> Iterator[tuple[Player, Ints]]:
        """Yield each player with its share of the `chosen` [S, N] slots of `games` [N]."""
        slots = np.empty(len(chosen) * len(games), np.int64)
        start, ends = 0, np.zeros(len(self._player_list) + 1, np.int64)
        bookkeeping.group_by_player(chosen, self.owner, games, slots, ends)
        for player, end in zip(self._player_list, ends.tolist(), strict=False):
            if end > start:
                yield player, slots[start:end]
            start = end
