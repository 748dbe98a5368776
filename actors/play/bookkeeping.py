"""The play loop's bookkeeping, compiled so that a tick costs little even in a narrow batch.

Only `Arena` calls these functions. They write into the arrays that they are given, which are its
attributes of the same names. Arrays are [S, B] or [B] unless they say otherwise.
"""

import numpy as np

from sparring.actors.policy.fused.jit import exact_kernel
from sparring.protocols.arrays import Array, Bools, Doubles, Ints

SCRIPTED = -1  # the owner of a slot that the game itself plays
# The columns of a finished episode's row. Each seat's return comes last, then the statistics.
GAME, INDEX, LINEUP, LENGTH, INCOMPLETE, RETURNS = range(6)


@exact_kernel
def group_by_player(chosen: Bools, owner: Ints, games: Ints, slots: Ints, ends: Ints) -> None:
    """Write the `chosen` [S, N] slots of `games` [N] to `slots`, sorted by player.

    `ends` [players + 1] must be zeros. Afterwards player p's slots end at ends[p].
    """
    seats, width = owner.shape
    for seat in range(seats):
        for n, game in enumerate(games):
            if chosen[seat, n] and owner[seat, game] != SCRIPTED:
                ends[owner[seat, game] + 1] += 1
    for player in range(1, len(ends)):
        ends[player] += ends[player - 1]
    for seat in range(seats):
        for n, game in enumerate(games):
            player = owner[seat, game]
            if chosen[seat, n] and player != SCRIPTED:
                slots[ends[player]] = seat * width + game
                ends[player] += 1


@exact_kernel
def count_moves(turn: Bools, moved: Bools, reward: Doubles, returns: Doubles, steps: Ints) -> None:
    """For each seat that has a turn, count its step and move its reward into its return."""
    for seat in range(len(turn)):
        for game in range(turn.shape[1]):
            moved[seat, game] = turn[seat, game]
            if turn[seat, game]:
                returns[seat, game] += reward[seat, game]
                reward[seat, game] = 0
                steps[seat, game] += 1


@exact_kernel
def begin_episodes(
    games: Ints,
    index: Ints,
    lineup: Ints,
    schedule: Ints,
    upcoming: Ints,
    trial_length: int,
    reward: Doubles,
    returns: Doubles,
    steps: Ints,
    picked: Ints,
) -> tuple[int, int]:
    """Look up the line-up of each game's next episode, and zero its returns and steps.

    Writes the games that begin a trial to `picked[0]`, and those that need their seats assigned (a
    new trial or a new line-up) to `picked[1]`. Returns how many there are of each.
    """
    trials = changes = 0
    for game in games:
        if index[game] == 0:
            for episode in range(schedule.shape[1]):
                schedule[game, episode] = upcoming[game, episode]
        begins = index[game] % trial_length == 0
        if begins:
            picked[0, trials], trials = game, trials + 1
        if begins or schedule[game, index[game]] != lineup[game]:
            picked[1, changes], changes = game, changes + 1
            lineup[game] = schedule[game, index[game]]
        for seat in range(len(steps)):
            reward[seat, game] = returns[seat, game] = steps[seat, game] = 0
    return trials, changes


@exact_kernel
def assign_seats(
    games: Ints,
    index: Ints,
    lineup: Ints,
    schedule: Ints,
    trial: Ints,
    order: Ints,
    by_lineup: tuple[Ints, Ints, Bools, Doubles],
    targets: tuple[Ints, Array, Bools, Doubles],
    scripted: Bools,
    others: Ints,
    is_new: Bools,
) -> None:
    """Copy each game's owners, labels, learning flags and scripts from `by_lineup` to `targets`.

    Also writes the other seats' slots to `others` [S, B, J], and marks in `is_new` [S, N] the slots
    whose player must be reset. One that returns within a row of the schedule keeps its memory.
    """
    (owners, labels, learning, scripts), (owner, label, learns, script) = by_lineup, targets
    seats, width = owner.shape
    for n, game in enumerate(games):
        current = lineup[game]
        trial[game] += index[game] == 0
        for s in range(seats):
            earlier = index[game] - 1
            while earlier >= 0 and owners[s, schedule[game, earlier]] != owners[s, current]:
                earlier -= 1
            is_new[s, n] = earlier < 0
            owner[s, game], scripted[s, game] = owners[s, current], owners[s, current] == SCRIPTED
            label[s, game], learns[s, game] = labels[s, current], learning[s, current]
            for i in range(script.shape[2]):
                script[s, game, i] = scripts[s, current, i]
            for j in range(seats - 1):
                others[s, game, j] = order[game, j + (j >= s)] * width + game


@exact_kernel
def record_episodes(
    games: Ints,
    index: Ints,
    lineup: Ints,
    incomplete: Bools,
    statistics: Doubles,
    reward: Doubles,
    returns: Doubles,
    steps: Ints,
    rows: Doubles,
) -> None:
    """Add the last rewards to the returns, and fill in a row for each finished episode.

    `rows` [N, RETURNS + S + K] must be zeros.
    """
    for n, game in enumerate(games):
        rows[n, GAME], rows[n, INDEX], rows[n, LINEUP] = game, index[game], lineup[game]
        rows[n, INCOMPLETE] = incomplete[game]
        for s in range(len(steps)):
            returns[s, game] += reward[s, game]
            rows[n, RETURNS + s] = returns[s, game]
            rows[n, LENGTH] = max(rows[n, LENGTH], np.float64(steps[s, game]))
        for k in range(statistics.shape[1]):
            rows[n, RETURNS + len(steps) + k] = statistics[game, k]


@exact_kernel
def advance_schedule(games: Ints, index: Ints, over: Bools, episodes: int, repeat: bool) -> int:
    """Move those of `games` that have another episode to its front, and return their number."""
    count = 0
    for game in games:
        over[game] = False
        index[game] = (index[game] + 1) % episodes if repeat else index[game] + 1
        if index[game] < episodes:
            games[count], count = game, count + 1
    return count
