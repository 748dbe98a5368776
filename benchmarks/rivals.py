"""Measures how much a rival can take from agents that were trained with the defaults.

    python -m benchmarks.rivals self-play|safety|roshambo [ROW ...] [--seeds 1 2 3] [--save]

self-play  the exact exploitability in OpenSpiel's games
safety     Kuhn poker over 100 hands, for each --safety: the test's reward and an adversary's take
roshambo   the return against the bots, less the most that one of them wins
"""

import argparse
from typing import Any

import sparring
from sparring.envs.catalogue import load_game
from sparring.learner.evaluation.exploitability import adversary_sides, exact_values
from sparring.protocols.checkpoint import find_checkpoint, read_checkpoint

from .figures import LOCAL, Table, add_save_flag, cpu_seconds, measure_row
from .strangers import returns

GOOFSPIEL = "goofspiel(num_cards=4,imp_info=true,points_order=descending)"
OSHI_ZUMO = "oshi_zumo(coins=6,size=2,horizon=6,min_bid=1)"
STEPS = {
    "kuhn_poker": "10M",
    "leduc_poker": "150M",
    GOOFSPIEL: "7M",
    "liars_dice": "25M",
    OSHI_ZUMO: "4M",
}
UNIFORM_TEMPERATURE = 1e9
SAFETY = ("0", "0.33", "0.66")
SPLITS = {"all": "30M", "unseen": "12M"}  # roshambo's, with their steps
ADVERSARY_STEPS = "6M"
MATCHES, GREENBERG_MATCHES = 200, 20  # with each bot. Noise makes the worst of many means worse.


def train(out: str, **settings: Any) -> dict[str, float]:
    start = cpu_seconds()
    summary = sparring.train(out=out, **LOCAL, **settings)
    return {"Steps": round(summary["steps"], -5), "CPU seconds": cpu_seconds() - start}


def self_play(game: str, seed: int, out: str) -> dict[str, float]:
    cost = train(out, game=(name := f"openspiel/{game}"), steps=STEPS[game], seed=seed)
    weights = read_checkpoint(find_checkpoint(out)).weights
    sides, rules = adversary_sides(weights, ()), load_game(name, {})
    ours, uniform = (exact_values(weights, rules, sides, heat) for heat in (1, UNIFORM_TEMPERATURE))
    return {
        "Exploitability": ours["exploitability"],
        "Of uniform play": uniform["exploitability"],
        **cost,
    }


def safety(share: str, seed: int, out: str) -> dict[str, float]:
    cost = train(out, game="kuhn", safety=float(share), seed=seed)
    reward = sparring.test(out, test_pass=1000)["reward"]
    taken = sparring.exploit(out, steps=ADVERSARY_STEPS, **LOCAL)["beyond_value"]
    return {"Test reward": reward, "Taken beyond the value": taken, **cost}


def roshambo(split: str, seed: int, out: str) -> dict[str, float]:
    cost = train(out, game="roshambo", game_args={"split": split}, steps=SPLITS[split], seed=seed)
    result = sparring.test(out, test_pass=MATCHES)
    mean, worst = result["reward"], -min(result["reward_per_opponent"])
    figures = {"Return": mean, "Worst loss": worst, "Difference": mean - worst}
    game = load_game("roshambo", {"split": split})
    pairs = [("roshambo:greenberg", bot) for bot in game.pools["test"]]
    return (
        figures | {"Greenberg's return": returns(game, pairs, GREENBERG_MATCHES)[0].mean()} | cost
    )


TABLES = {
    "self-play": (self_play, "Game", list(STEPS)),
    "safety": (safety, "`--safety`", SAFETY),
    "roshambo": (roshambo, "`--split`", list(SPLITS)),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add_save_flag(parser)
    args = parser.parse_args()
    measure, heading, rows = TABLES[args.table]
    if unknown := set(args.rows) - set(rows):
        parser.error(f"{args.table} has no row {unknown.pop()}: choose from {', '.join(rows)}")
    table = Table(args.table if args.save == "" else args.save, heading, args.seeds)
    for row in args.rows or rows:
        table.save(row, cells := measure_row(measure, row, args.seeds))
        print(row, cells, flush=True)


if __name__ == "__main__":
    main()
