"""Plain players that know only their seat's observations and rewards, and a loop to play them."""

from functools import cache
from itertools import combinations, permutations
from math import comb

import numpy as np

from tests.envs.games.driving import reset, start


def mean_return(game, pool, player, trials=4000):
    """Return the mean episode return through the real batch, and its standard error.

    `player(game, width)` is a generator. It yields actions, and is sent (observation, reward) at
    each episode's start and after each step. What it yields at an episode's end is not used.
    """
    copies = -(-trials // len(pool))
    batch = start(game, [*pool] * copies)
    view, games = batch.view, np.arange(copies * len(pool))
    batch.begin_trial(games, np.zeros(len(games), np.uint64))
    playing, total = player(game, len(games)), np.zeros(len(games))
    next(playing)
    for episode in range(game.trial_length):
        reset(batch, episode)
        action = playing.send((batch.obs[0].copy(), None))
        for _ in range(game.rounds):
            view.action[0] = np.reshape(action, (len(games), -1))
            batch.step()
            reward, view.reward[0] = view.reward[0].copy(), 0
            total += reward
            action = playing.send((batch.obs[0].copy(), reward))
        assert view.over.all()
    returns = total.reshape(copies, -1) / game.trial_length
    return returns.mean(), np.sqrt(returns.var(0, ddof=1).mean() / returns.size)


def best(values):
    """Return the argmax of each row, with ties broken at random."""
    rng = np.random.default_rng(int(abs(values).sum() * 1000))
    return (values + 1e-9 * rng.random(values.shape)).argmax(1)


def naming(game, width):
    meanings, games = np.zeros((width, 6, 6)), np.arange(width)
    while True:
        obs, _ = yield
        word = obs[:, :6].argmax(1)
        obs, _ = yield best(2 * meanings[games, word] - meanings.max(1))
        meanings[games, word] = obs[:, 6:]


def gifts(game, width):
    """With one good arm among equal bad ones, the likeliest is the best (Rodman, 1978)."""
    scores = np.zeros((width, 4))
    while True:
        yield
        gift = best(scores)
        _, tip = yield gift
        scores[np.arange(width), gift] += np.where(tip > 0, 1, -1)


def dilemma(game, width):
    @cache
    def values(step, last, record):
        """Return the values of cooperating and of defecting, by searching whole records."""
        if step == game.rounds * game.trial_length:
            return 0, 0
        if step % game.rounds == 0:
            return tuple(3 + move + max(values(step + 1, move, record)) for move in (0, 1))
        kind = record.count((last, 0)) + (1, 0.5)[last]
        chance = kind / (record.count((last, 0)) + record.count((last, 1)) + 1.5)
        return tuple(
            sum(
                p * (move + gift + max(values(step + 1, move, tuple(sorted((*record, seen))))))
                for p, gift, seen in ((chance, 3, (last, 0)), (1 - chance, 0, (last, 1)))
            )
            for move in (0, 1)
        )

    records, step = [()] * width, 0
    while True:
        yield
        last = [None] * width
        for _ in range(game.rounds):
            moves = best(np.array(list(map(values, [step] * width, last, records)))).tolist()
            obs, _ = yield moves
            if step % game.rounds:
                answers = zip(last, obs[:, 2:4].argmax(1).tolist(), strict=True)
                records = [tuple(sorted((*r, a))) for r, a in zip(records, answers, strict=True)]
            last, step = moves, step + 1


def doors(game, width):
    yield
    obs, _ = yield np.full(width, 10)
    while True:
        yield obs.argmax(1)


vault = doors


def routine(game, width):
    odds, throws = np.ones((10, width, 3)), 0.9 * np.eye(3) + 0.1 / 3
    while True:
        yield
        for own in odds:
            chances = own / own.sum(1, keepdims=True) @ throws
            obs, _ = yield best(np.roll(chances, 1, 1) - np.roll(chances, -1, 1))
            own *= obs[:, :3] @ throws


def auction(game, width):
    coins, heads = (np.arange(200)[:, None] + 0.5) / 200, np.arange(11)
    bids = [comb(10, h) for h in heads] * coins**heads * (1 - coins) ** (10 - heads)
    odds = np.ones((width, len(coins)))
    while True:
        obs, _ = yield
        chances = odds / odds.sum(1, keepdims=True) @ bids
        obs, _ = yield best((chances.cumsum(1) - chances) * (obs[:, :1] - 10 * heads))
        odds *= bids.T[obs[:, 1].astype(int) // 10]


def penalties(game, width):
    """A filter over the corner, and whether the change has come."""
    before, after = np.ones((width, 4)), np.zeros((width, 4))
    for shots in range(game.trial_length):
        changing = before / (45 - shots) if 15 <= shots < 45 else 0 * before
        before, after = before - changing, after + changing @ (1 - np.eye(4)) / 3
        yield
        obs, _ = yield best((before + after) / (before + after).sum(1, keepdims=True))
        before, after = before * (0.8 * obs + 0.05), after * (0.8 * obs + 0.05)
    yield


def market(game, width):
    odds, games = np.ones((width, 3, 2, 3)), np.arange(width)  # [game, weather, rival, square]
    squares = 0.9 * np.eye(3) + 0.1 / 3
    while True:
        obs, _ = yield
        for _ in range(game.rounds):
            weather = obs[:, :3].argmax(1)
            own = odds[games, weather]
            one, two = (own / own.sum(2, keepdims=True) @ squares).swapaxes(0, 1)
            obs, _ = yield best([36, 30, 24] * (1 - one / 2 - two / 2 + one * two / 3))
            odds[games, weather] *= obs[:, 3:].reshape(width, 2, 3) @ squares


def barter(game, width):
    """A search over the prices of the very goods, with 0 for one that is not known."""

    @cache
    def offer(left, prices, hand, good):
        possible = [prices[good]] if prices[good] else set(range(1, 7)) - set(prices)
        rest = tuple(other for other in hand if other != good) if left % 2 == 0 else None
        return sum(
            price + value(left - 1, (*prices[:good], price, *prices[good + 1 :]), rest)
            for price in possible
        ) / len(possible)

    @cache
    def value(left, prices, hand):
        if not left:
            return 0
        if hand is None:
            return sum(value(left, prices, hand) for hand in combinations(range(6), 4)) / 15
        return max(offer(left, prices, hand, good) for good in hand)

    known, left = np.zeros((width, 6), int), 2 * game.trial_length
    while True:
        obs, _ = yield
        for _ in range(2):
            values = np.zeros((width, 6))
            for row, prices, held in zip(values, known.tolist(), obs[:, :6], strict=True):
                hand = tuple(np.flatnonzero(held).tolist())
                row[list(hand)] = [offer(left, tuple(prices), hand, good) for good in hand]
            goods = best(values)
            obs, known[np.arange(width), goods] = yield goods
            left -= 1


def tells(game, width):
    attacks, games = np.zeros((width, 2, 2, 4)), np.arange(width)
    while True:
        obs, _ = yield
        for _ in range(game.rounds):
            stance = games, *(obs[:, [5, 17]] > 0).T.astype(int)
            obs, _ = yield best(attacks[stance])
            attacks[stance] = obs[:, 24:]


def catch(game, width):
    spots = np.linspace(-0.7, 0.7, 281)
    odds = np.full((width, 2, len(spots)), 1.0)
    while True:
        yield
        obs, _ = yield odds @ spots / odds.sum(2)
        odds *= abs(obs[:, :2, None] - spots) <= 0.3025


def ultimatum(game, width):
    """A search over all offers. The responder's share lies between two multiples of 1/5040."""
    pots = range(10, 21, 2)

    @cache
    def values(left, low, high, pot):
        cuts = [min(max(5040 * offer // pot, low), high) for offer in range(11)]
        return [
            (cut - low) * (pot - offer) + value(left - 1, low, cut) + value(left - 1, cut, high)
            for offer, cut in enumerate(cuts)
        ]

    @cache
    def value(left, low, high):
        """Return the best total of the episodes left, times the width of the range."""
        return left and high - low and sum(max(values(left, low, high, p)) for p in pots) / 6

    low, high = np.full(width, 0), np.full(width, 2520)
    for left in range(game.trial_length, 0, -1):
        obs, _ = yield
        pot = obs[:, 0].astype(int)
        cases = np.column_stack([low, high, pot]).tolist()
        offer = best(np.array([values(left, *case) for case in cases]) / (high - low)[:, None])
        obs, _ = yield offer
        cut = np.clip(5040 * offer // pot, low, high)
        low, high = np.where(obs[:, 3], (low, cut), (cut, high))
    yield


def advisers(game, width):
    honesty = (np.arange(100) + 0.5) / 100
    odds = np.ones((width, 4, len(honesty)))
    while True:
        obs, _ = yield
        tips, trust = obs[:, :8].reshape(width, 4, 2), (odds @ honesty / odds.sum(2))[..., None]
        obs, _ = yield best(np.where(tips, trust, 1 - trust).prod(1))
        odds *= np.where(tips @ obs[:, 8:, None], honesty, 1 - honesty)


def walk(room, move):
    row, column = room // 4 + (0, -1, 0, 1, 0)[move], room % 4 + (0, 0, 1, 0, -1)[move]
    return 4 * row + column if 0 <= row < 3 and 0 <= column < 4 else room


def hideout(game, width):
    @cache
    def search(left, room, unseen):
        """Return the best total over the rooms not yet seen, and the route that gets it."""
        if not left or not unseen:
            return 0, (0,) * left
        episodes, moves = divmod(left - 1, 6)
        routes = []
        for move in range(5):
            there = walk(room, move)
            total, route = search(left - 1, there if moves else 0, unseen - {there})
            if there in unseen:
                total += 1 + moves + episodes * (7 - there // 4 - there % 4)
            routes.append((total, (move, *route)))
        return max(routes)

    route = iter(search(6 * game.trial_length, 0, frozenset(range(1, 12)))[1])
    hider = np.zeros(width, int)  # 0 until it is found
    while True:
        obs, _ = yield
        for _ in range(6):
            room = obs[:, :12].argmax(1)
            cases = [hider == 0, room // 4 < hider // 4, room < hider]
            obs, _ = yield np.select(cases, [next(route), 3, 2])
            hider = np.where(obs[:, 12], obs[:, :12].argmax(1), hider)


def every_order(name, values):
    return [f"suite/{name}:{','.join(map(str, order))}" for order in permutations(values)]
