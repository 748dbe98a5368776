"""Gives each game its own copy of what bots remember in globals and shared objects.

A batch interleaves its games, so such memory would mix them. All variables that bots read start out
shared, which costs nothing, and are compared now and then with what they were. Once one has
changed, the job is played again from its start. The variable then stays shared if it proves to be a
cache. Otherwise each trial gets a copy of it, as if it were played in a new process.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from sparring.actors.play.bots.jobs import PlayAgain, Probe, current_job
from sparring.actors.play.bots.snapshot import Snapshot
from sparring.actors.play.bots.variables import Known, Search, Variable
from sparring.actors.play.slots import SlotBuffers
from sparring.protocols.arrays import Ints
from sparring.protocols.errors import InputError

# Comparing a byte takes about a hundredth of the time of the quickest move.
MOVES_BETWEEN_CHECKS, MOVES_PER_BYTE = 20_000, 8
FIRST_MOVES = 32  # A new variable is compared after each. Then the gaps double, up to the above.
MAX_BYTES_FOR_EACH_JOB = 2**14  # Larger values are compared only after their share of moves.
MAX_BYTES_FOR_EACH_MOVE = 2**17
PROBE_TICKS, PROBE_GAMES = 50, 4


class SharedMemory:
    """The variables that a worker's bots read, and each game's copies of those that change."""

    def __init__(self) -> None:
        self.remembered: list[Variable] = []  # those of which each game has a copy
        self.copies_all = False  # Set it before any bot is added, if play cannot be repeated.
        self.probe: Probe | None = None
        self.moves = 0  # of all bots
        self._known: Known = {}
        self._readers: dict[Variable, str] = {}  # the name of a bot that reads each
        self._due: dict[Variable, int] = {}  # the move of its next check. Caches have none.
        self._first_move: dict[Variable, int] = {}
        self._unchecked: set[Variable] = set()  # those that no job's end has checked yet
        self._changed: list[Variable] = []
        self._first_values: Snapshot | None = None
        # By batch and game: the trial's number, and its values.
        self._copies: WeakKeyDictionary[SlotBuffers, dict[int, tuple[int, dict[Variable, Any]]]]
        self._copies = WeakKeyDictionary()

    def add_bot(self, name: str, bot: Variable, methods: tuple[str, ...]) -> Search:
        """Watch the variables that the bot reads, and return them."""
        search = Search(bot, methods, self._known)
        for variable in search.variables:
            if variable not in self._readers:
                self._readers[variable], self._due[variable] = name, 0
                self._unchecked.add(variable)
                if self.copies_all:
                    self._remember([variable])
        return search

    def join_job(self) -> bool:
        """Take part in the running job, and return whether there is one."""
        if (job := current_job.get()) and not job.memory:
            job.memory, self.probe = self, job.probe
            # What has changed between two jobs was changed by the user, and is no bot's memory.
            for variable in () if job.probe else filter(_is_small, self._due):
                if variable.has_changed():
                    variable.note()
                    self._first_values = None
        return job is not None

    def next_check(self, variables: Iterable[Variable]) -> float:
        """Return the count of `moves` at which a bot that reads `variables` must call `check`."""
        dues = (self._due[variable] for variable in variables if variable in self._due)
        return 0 if self.probe else min(dues, default=math.inf)

    def check(self, buffers: SlotBuffers, slots: Ints, variables: Collection[Variable]) -> float:
        """Abandon the job if one of the `variables` that is due has changed. Return `next_check`.

        A bot that reads them has just moved in `slots`.
        """
        if self.probe:
            self._log_moves(buffers, slots if self.is_apart(variables) else slots[:0])
            return 0
        due = [one for one in variables if self._due.get(one, math.inf) <= self.moves]
        self.check_now(due)
        for variable in due:
            age = self.moves - self._first_move.setdefault(variable, self.moves - len(slots))
            gap = age * (15 if not _is_small(variable) else age > FIRST_MOVES)
            longest = MOVES_BETWEEN_CHECKS + MOVES_PER_BYTE * len(variable.snapshot.data)
            self._due[variable] = self.moves + min(gap, longest)
        return self.next_check(variables)

    def find_changes(self, *, everywhere: bool = False) -> bool:
        """Return whether a variable has changed. By default, a large one is compared only once."""
        chosen = (
            one for one in self._due if everywhere or _is_small(one) or one in self._unchecked
        )
        if any(map(Variable.has_changed, chosen)):
            # Others may have changed with it, and must be put back with it.
            self._changed = list(filter(Variable.has_changed, self._due))
            return True
        self._unchecked.clear()
        return False

    def settle_changes(self, probe: Callable[[list[Variable], bool], Probe]) -> None:
        """Decide for each changed variable whether games share it or copy it."""
        changed, self._changed = self._changed, []
        # A warm cache may gain no entry in the short play that follows.
        growing = set(filter(_has_grown, changed))
        loaded = {
            variable
            for variable in changed
            if Snapshot(variable.get()).count_models() > variable.snapshot.count_models()
        }
        for variable in changed:
            variable.undo_changes()
        # These changed although the bots had copies, so copies are of no use.
        if escaped := [variable for variable in changed if variable in self.remembered]:
            self.remembered = [variable for variable in self.remembered if variable not in escaped]
            self._first_values = None
            probe(escaped, False)
            if rewritten := self._rewritten(escaped, probe).changed:
                raise self._refusal(next(one for one in escaped if one in rewritten))
            self._share(escaped)
            return
        suspects = list(filter(_may_be_cache, changed))
        self._remember(variable for variable in changed if variable not in suspects)
        if not suspects:
            return

        # A cache changes no move, and stays as it is when the same games are played again.
        first = {variable: (variable.value, variable.snapshot) for variable in suspects}
        # Making a network draws random numbers, which would change the moves that follow.
        apart = None if loaded.issuperset(suspects) else probe(suspects, True)
        filled, again = probe(suspects, False), self._rewritten(suspects, probe)
        caches = {one for one in suspects if one in filled.changed | growing} - again.changed
        if apart and apart.moves != again.moves:
            caches &= loaded
        self._share(caches)
        for variable in (memories := [one for one in suspects if one not in caches]):
            variable.value, variable.snapshot = first[variable]
            variable.undo_changes()
        self._remember(memories)

    def accept_changes(self, variables: Iterable[Variable]) -> list[Variable]:
        """Take the shared ones among `variables` as they are now. Return those that had changed."""
        shared = (one for one in variables if one in self._due and one not in self.remembered)
        changed = [] if self.probe else list(filter(Variable.has_changed, shared))
        for variable in changed:
            variable.note()
        return changed

    def due_among(self, variables: Iterable[Variable]) -> list[Variable]:
        """Return those whose check is due, if they are small enough to be compared many times."""
        return [
            variable
            for variable in variables
            if self._due.get(variable, math.inf) <= self.moves
            and len(variable.snapshot.data) <= MAX_BYTES_FOR_EACH_MOVE
        ]

    def check_now(self, variables: Iterable[Variable]) -> None:
        """Abandon the job if one of `variables` has changed."""
        watched = (variable for variable in variables if variable in self._due)
        if not self.probe and any(map(Variable.has_changed, watched)):
            self.find_changes(everywhere=True)
            raise PlayAgain

    def remembered_among(self, variables: Collection[Variable]) -> list[Variable]:
        return [variable for variable in self.remembered if variable in variables]

    def is_apart(self, variables: Collection[Variable]) -> bool:
        """Return whether games may have their own copies of any of the `variables`."""
        suspects = self.probe.suspects if self.probe else []
        return any(variable in variables for variable in (*self.remembered, *suspects))

    @contextmanager
    def of_game(self, buffers: SlotBuffers, game: int, bot: str) -> Iterator[None]:
        """Within the block, the variables hold this game's values."""
        variables, probe = self.remembered, self.probe
        if probe and game not in probe.games and probe.sampled[bot] < PROBE_GAMES:
            probe.games.add(game)
            probe.sampled[bot] += 1
        copies, trial = self._copies.setdefault(buffers, {}), buffers.trial.item(game)
        if game not in copies or copies[game][0] != trial:
            if probe and probe.apart and game in probe.games:
                variables = [*variables, *probe.suspects]
            copies[game] = trial, dict(zip(variables, self._new_values(variables), strict=True))
        values = copies[game][1]
        for variable in [*filter(_is_small, values)] if self.copies_all else ():
            if variable.has_changed():  # The game has written it, so a copy would be stale.
                del values[variable]
        shared = [variable.get() for variable in values]
        for variable, value in values.items():
            variable.set(value)
        try:
            yield
        finally:
            for variable, value in zip(values, shared, strict=True):
                values[variable] = variable.get()
                variable.set(value)

    def _log_moves(self, buffers: SlotBuffers, slots: Ints) -> None:
        """Note the moves that a bot has made in a probe, and end a probe that is long enough."""
        assert self.probe
        sampled = [slot for slot in slots.tolist() if slot % buffers.width in self.probe.games]
        self.probe.moves.append(buffers.action[sampled].tobytes())
        if len(self.probe.moves).bit_count() == 1:  # Comparing after each move would be slow.
            self.probe.changed.update(filter(Variable.has_changed, self.probe.suspects))
        if buffers.tick >= PROBE_TICKS:
            raise PlayAgain

    def _new_values(self, variables: list[Variable]) -> list[Any]:
        """Return copies of the first values. Those that were one object are so again."""
        if self._first_values is None:
            self._first_values = Snapshot([variable.value for variable in self.remembered])
        suspects = variables[len(self.remembered) :]
        return [*self._first_values.copy(), *(variable.snapshot.copy() for variable in suspects)]

    def _rewritten(
        self, variables: list[Variable], probe: Callable[[list[Variable], bool], Probe]
    ) -> Probe:
        for variable in variables:
            variable.note()
        return probe(variables, False)

    def _remember(self, variables: Iterable[Variable]) -> None:
        self.remembered, self._first_values = [*self.remembered, *variables], None

    def _share(self, caches: Iterable[Variable]) -> None:
        for variable in caches:
            del self._due[variable]

    def _refusal(self, variable: Variable) -> InputError:
        return InputError(
            f"{self._readers[variable]} reads {variable.name}, which the game changes, or which "
            "cannot be copied. Many games are played at once, and each needs its own. Keep memory "
            "in the instance of a class, and ask for `env` or `info` to read the game."
        )


def _is_small(variable: Variable) -> bool:
    return len(variable.snapshot.data) <= MAX_BYTES_FOR_EACH_JOB


def _has_grown(variable: Variable) -> bool:
    """Return whether it is a dictionary that had entries, and now has more."""
    now = variable.get()
    earlier = variable.snapshot.copy() if isinstance(now, dict) else None
    return isinstance(earlier, dict) and 0 < len(earlier) < len(now)


def _may_be_cache(variable: Variable) -> bool:
    """Return whether it began as a table, an object or nothing, as caches and lazy models do."""
    return not isinstance(variable.value, int | float | str | list)
