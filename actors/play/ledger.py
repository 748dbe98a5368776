"""The play loop's bookkeeping, compiled. A tick's own cost then hardly matters for narrow batches.

Arrays are [S, B] unless they say otherwise.
"""

import numpy as np

from actors.policy.kernels import exact
from protocols.arrays import Array, Bools, Doubles, Ints

SCRIPTED = -1  # in place of a player's number
GAME, INDEX, LINEUP, LENGTH, INCOMPLETE, RETURNS = range(6)  # then the game's statistics


@exact
def group(chosen: Bools, owner: Ints, games: Ints, slots: Ints, ends: Ints) -> None:
    """Sorts the `chosen` [S, N] slots of `games` [N] by player, into `slots`.

    `ends` [players + 1] comes as zeros. Player p's slots then end at ends[p].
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


@exact
def count_moves(turn: Bools, moved: Bools, reward: Doubles, returns: Doubles, steps: Ints) -> None:
    for seat in range(len(turn)):
        for game in range(turn.shape[1]):
            moved[seat, game] = turn[seat, game]
            if turn[seat, game]:
                returns[seat, game] += reward[seat, game]
                reward[seat, game] = 0
                steps[seat, game] += 1


@exact
def open_episodes(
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
    """`picked` [2, N] gets the games that begin a trial, and all that are to be seated anew."""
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


@exact
def seat(
    games: Ints,
    index: Ints,
    lineup: Ints,
    order: Ints,
    tables: tuple[Ints, Ints, Bools, Doubles],
    places: tuple[Ints, Array, Bools, Doubles],
    scripted: Bools,
    others: Ints,
    newcomers: Bools,
) -> None:
    """Copies each game's owners, labels, learning flags and scripts from its line-up's tables.

    `others` [S, B, J] gets the other seats' slots, and `newcomers` [S, N] who has just sat down.
    """
    (owners, labels, learning, scripts), (owner, label, learns, script) = tables, places
    seats, width = owner.shape
    for n, game in enumerate(games):
        own = lineup[game]
        for s in range(seats):
            newcomers[s, n] = owners[s, own] != owner[s, game] or index[game] == 0
            owner[s, game], scripted[s, game] = owners[s, own], owners[s, own] == SCRIPTED
            label[s, game], learns[s, game] = labels[s, own], learning[s, own]
            for i in range(script.shape[2]):
                script[s, game, i] = scripts[s, own, i]
            for j in range(seats - 1):
                others[s, game, j] = order[game, j + (j >= s)] * width + game


@exact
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
    """`rows` [N, RETURNS + S + K] come as zeros."""
    for n, game in enumerate(games):
        rows[n, GAME], rows[n, INDEX], rows[n, LINEUP] = game, index[game], lineup[game]
        rows[n, INCOMPLETE] = incomplete[game]
        for s in range(len(steps)):
            returns[s, game] += reward[s, game]
            rows[n, RETURNS + s] = returns[s, game]
            rows[n, LENGTH] = max(rows[n, LENGTH], np.float64(steps[s, game]))
        for k in range(statistics.shape[1]):
            rows[n, RETURNS + len(steps) + k] = statistics[game, k]


@exact
def move_on(games: Ints, index: Ints, over: Bools, episodes: int, repeat: bool) -> int:
    """Returns how many of `games` go on to another episode. Those move to its front."""
    count = 0
    for game in games:
        over[game] = False
        index[game] = (index[game] + 1) % episodes if repeat else index[game] + 1
        if index[game] < episodes:
            games[count], count = game, count + 1
    return count
