"""Measures the reference scores that results are compared with. None uses a learned policy.

python -m benchmarks.yardsticks [kuhn] [kitchen] [predator-prey] [roshambo] [speaker-listener]
                                [pettingzoo] [--save]
"""

import argparse
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any

import numpy as np
import pettingzoo

from benchmarks import speaker_listener
from benchmarks.figures import Table, add_save_flag
from sparring.actors.workers.online_test.results import standard_error
from sparring.envs.games.kitchen.game import Kitchen
from sparring.envs.games.kitchen.rules import WAIT
from sparring.envs.games.kuhn import rules, values
from sparring.envs.games.kuhn.game import Kuhn
from sparring.envs.games.predator_prey.game import PredatorPrey
from sparring.envs.games.predator_prey.opponents import steer
from sparring.envs.games.predator_prey.rules import STAY
from sparring.envs.games.roshambo import bots
from sparring.envs.games.roshambo.game import Roshambo
from sparring.learner.metrics.text import format_with_error
from tests.envs.games.cooking import Cook
from tests.envs.games.driving import finish, reset, start, step

Scores = Iterator[tuple[str, str]]  # each reference player's name and score
Play = Callable[[str, Any], int]


def with_standard_error(trials: np.ndarray) -> str:
    """Format the mean of trials [passes, opponents] with the standard error that a test gives."""
    return format_with_error(trials.mean(), float(standard_error(trials)))


def kuhn() -> Scores:
    game = Kuhn()
    pool = game.pools["test"]
    opponents = [values.scripted_strategy(*game.script(text, 1)) for text in pool]
    nash = kuhn_strategy(0, 1 / 3, 0)
    yield "Nash equilibrium", f"{values.expected_return(nash, np.mean(opponents, 0)):.4f}"
    yield "best without history", f"{values.best_response_return(np.mean(opponents, 0)):.4f}"
    yield "Bayesian player", with_standard_error(bayesian_returns(passes=2000))
    yield "best response", f"{np.mean([game.optimum(text) for text in pool]):.4f}"


def kuhn_strategy(bet_jack: float, call_queen: float, bet_king: float) -> np.ndarray:
    """Return the strategy [stage, card] of a first seat that makes no dominated move."""
    strategy = np.zeros((rules.STAGES, 3))
    strategy[rules.START], strategy[rules.CHECK_BET] = (bet_jack, 0, bet_king), (0, call_queen, 1)
    return strategy


def bayesian_returns(passes: int, hands: int = 100) -> np.ndarray:
    """Return the returns [passes, opponents] of best responses to a uniform prior's posterior.

    It learns from its own observations alone, and never plays a hand for what it would teach.
    Each hand counts with the exact value of its strategy, which takes out the noise of the deal.
    """
    game, grid = Kuhn(), (np.arange(50) + 0.5) / 50
    pool = game.pools["test"]
    opponents = [values.scripted_strategy(*game.script(text, 1)) for text in pool]
    plans = np.array([kuhn_strategy(*bits) for bits in np.ndindex(2, 2, 2)])
    worth = np.array([[values.expected_return(own, other) for other in opponents] for own in plans])
    # [the own first action, card, grid]: a check tells of the bluff, and a bet of the call.
    bets = np.stack([values.scripted_strategy(g, g)[[rules.CHECK, rules.BET]] for g in grid], -1)

    batch, trials = start(game, pool * passes), np.arange(passes * len(pool))
    obs, posterior = batch.obs[0], np.ones((2, len(trials), len(grid)))
    total = np.zeros(len(trials))
    for hand in range(hands):
        bluff, call = posterior @ grid / posterior.sum(2)
        plan = 4 * (call < 1 / 3) + 2 * (bluff > 1 / 3) + (call > bluff)
        total += worth[plan, trials % len(pool)]
        reset(batch, hand)
        while not batch.view.over.all():
            step(batch, plans[plan, obs[:, :7].argmax(1), obs[:, 7:10].argmax(1)])
        stage, own, shown = obs[:, :7].argmax(1), obs[:, 7:10], obs[:, 10:]
        opened = np.isin(stage, (rules.BET_FOLD, rules.BET_CALL)).astype(int)
        passive = np.isin(stage, (rules.CHECK_CHECK, rules.BET_FOLD))
        possible = np.where(shown.any(1, keepdims=True), shown, 1 - own)
        chance = np.where(opened[:, None], *(possible @ bets[::-1])) / possible.sum(1)[:, None]
        posterior[opened, trials] *= np.where(passive[:, None], 1 - chance, chance)
    return total.reshape(passes, -1) / hands


def kitchen(passes: int = 200, episodes: int = 5) -> Scores:
    for horizon in (40, 50):
        batch = start(Kitchen(horizon=horizon), Kitchen().pools["test"] * passes)
        cooks = [Cook(*pair) for pair in zip(batch.kitchens, batch.obs[0], strict=True)]
        successes = np.zeros(len(cooks))
        for episode in range(episodes):
            reset(batch, episode)
            plans = [cook.episode() for cook in cooks]
            while not batch.view.over.all():
                turns = zip(plans, batch.view.turn[0], strict=True)
                step(batch, [next(plan) if turn else WAIT for plan, turn in turns])
            successes += batch.view.statistics[:, 0]
        yield (
            f"scripted cook, horizon {horizon}",
            with_standard_error(successes.reshape(passes, -1) / episodes),
        )


PREDATORS = ("chases the partner's prey", "random", "idle", "chases the other prey")


def predator_episodes(player: str, passes: int) -> np.ndarray:
    """Return [return/length/success, passes, opponents] of one of PREDATORS. Chasers see all."""
    batch = start(PredatorPrey(), PredatorPrey().pools["test"] * passes)
    position, partners = batch.worlds["position"], batch.view.script[1, :, 1].astype(int)
    games, rng = np.arange(len(position)), np.random.default_rng(0)

    def chase(prey: np.ndarray) -> list[int]:
        return list(map(steer, position[:, 0].tolist(), position[games, 2 + prey].tolist()))

    policies = (
        lambda: chase(partners),
        lambda: rng.integers(5, size=len(games)),
        lambda: STAY,
        lambda: chase(1 - partners),
    )
    played = finish(batch, policies[PREDATORS.index(player)])
    return np.reshape(
        [played.returns, played.lengths, batch.view.statistics[:, 0]], (3, passes, -1)
    )


def predator_prey(passes: int = 4000) -> Scores:
    for player in PREDATORS:
        returns, lengths, successes = predator_episodes(player, passes)
        details = f"{lengths.mean():.1f} steps, {successes.mean():.3f} won"
        yield player, f"{with_standard_error(returns)}, {details}"


def bot_returns(name: str, passes: int) -> np.ndarray:
    """Return a tournament bot's returns [passes, opponents] against all bots, itself included."""
    batch, states = (
        start(Roshambo(), Roshambo().pools["test"] * passes),
        bots.SharedStates(),
    )
    players = [bots.make_bot(name) for _ in batch.view.over]
    returns = np.zeros(len(players))
    for length in range(bots.MATCH_LENGTH):
        last = batch.obs[0].reshape(-1, 2, 3).argmax(2).tolist()
        seats = zip(players, last, strict=True)
        throws = [bot.step(states.get(length, other, own)) for bot, (own, other) in seats]
        returns += step(batch, throws)[0]
    return returns.reshape(passes, -1)


def roshambo(passes: int = 10) -> Scores:
    """Find the two best bots by one match of every pair, then measure those two afresh."""
    for name in sorted(bots.bot_names(), key=lambda name: -bot_returns(name, 1).mean())[:2]:
        yield name, with_standard_error(bot_returns(name, passes))


def leduc_best_response() -> float:
    """Return what player_0 can win from a uniformly random opponent, by walking rlcard's tree."""
    from rlcard.games.leducholdem.game import LeducholdemGame

    def value(games: list[tuple[float, Any]]) -> float:
        """`games` are the weighted deals that player_0 cannot tell apart."""
        first = games[0][1]
        if first.is_over():
            return sum(weight * float(game.get_payoffs()[0]) for weight, game in games)
        values = []
        for action in first.get_legal_actions():
            seen = defaultdict(list)
            for weight, game in games:
                game = copy.deepcopy(game, {id(game.np_random): game.np_random})
                game.step(action)
                seen[game.public_card and game.public_card.rank].append((weight, game))
            values.append(sum(map(value, seen.values())))
        return max(values) if first.game_pointer == 0 else float(np.mean(values))

    openings = {}
    for seed in range(20):  # Enough for each player to have opened.
        opening = LeducholdemGame()
        opening.np_random = np.random.RandomState(seed)
        opening.init_game()
        openings[opening.game_pointer] = opening
    total = 0.0
    for opening in (openings[0], openings[1]):
        cards = [*opening.dealer.deck, *(player.hand for player in opening.players)]
        deals = defaultdict(list)
        for deal in permutations(cards, 3):
            deals[tuple(card.rank for card in deal)].append(deal)
        by_own_card = defaultdict(list)
        for alike in deals.values():
            game = copy.deepcopy(opening)
            game.players[0].hand, game.players[1].hand, public = alike[0]
            game.dealer.deck = [public]
            by_own_card[game.players[0].hand.rank].append((len(alike) / 240, game))
        total += sum(map(value, by_own_card.values()))
    return total


def spread_returns(play: Play, episodes: int) -> list[float]:
    """Return the agents' mean return in each episode of simple_spread."""
    import mpe2  # noqa: F401  Registers the ids.

    env, returns = pettingzoo.make("parallel", "mpe/simple_spread-v4"), []
    for seed in range(episodes):
        seen, _ = env.reset(seed=seed)
        returns.append(0.0)
        while env.agents:
            seen, rewards, *_ = env.step({agent: play(agent, seen[agent]) for agent in env.agents})
            returns[-1] += float(np.mean(list(rewards.values())))
    return returns


def go_to_own_landmark(agent: str, seen: Any) -> int:
    """Agent i steers to landmark i, allowing for how far it would coast."""
    number = int(agent.rpartition("_")[2])
    miss = seen[4 + 2 * number : 6 + 2 * number] - 0.4 * seen[:2]
    pushes = 0.2 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
    return int(np.linalg.norm(miss - pushes, axis=1).argmin())


def deaf_listener_bound() -> float:
    """Return an upper bound on the return of a listener that ignores the speaker.

    Each of the 25 steps costs the squared distance to the goal. For a deaf listener that is least
    at the centre of the three landmarks, where it is 2/3 of their variance, 2/3, on average.
    The bound grants it that from the second step on; a push only moves it a step later.
    """
    at_centre, at_random = (2 / 3) * (2 / 3), 2 * (2 / 3)
    return -(at_random + 24 * at_centre)


def speaker_and_listener(episodes: int = 20_000) -> Scores:
    """Measure a deaf listener and a scripted pair, from the same starting states."""
    deaf, pair = (speaker_listener.returns(deaf=d, episodes=episodes) for d in (True, False))
    yield "deaf listener", with_standard_error(deaf[:, None])
    yield "scripted pair", with_standard_error(pair[:, None])
    yield "no deaf listener can pass", f"{deaf_listener_bound():.2f}"


def pettingzoo_games() -> Scores:
    """Solve Leduc. `benchmarks.games` measures simple_spread's reference scores beside its run."""
    yield "Leduc, best response to random", f"{leduc_best_response():.4f}"


GAMES = {
    "kuhn": kuhn,
    "kitchen": kitchen,
    "predator-prey": predator_prey,
    "roshambo": roshambo,
    "speaker-listener": speaker_and_listener,
    "pettingzoo": pettingzoo_games,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", metavar="GAME", help=", ".join(GAMES))
    add_save_flag(parser, "yardsticks")
    args = parser.parse_args()
    games, table = args.games or list(GAMES), Table(args.save, "Player", [])
    if unknown := set(games) - set(GAMES):
        parser.error(f"there is no game {unknown.pop()}")
    for game in games:
        for who, score in GAMES[game]():
            print(f"{game}: {who}: {score}", flush=True)
            table.save(f"{game}: {who}", {"Score": score.replace("-", "\N{MINUS SIGN}")})


if __name__ == "__main__":
    main()
