"""Test a saved agent online: it meets each opponent with an empty history, and adapts."""

import argparse
import math

import learner
from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.results import Interval, Normalised, TestResult
from protocols.settings.league import ResponseSettings
from protocols.settings.schema import TEST_OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--opponents SPEC ...] [--normalise] [--json] [option ...]"
    parser.epilog = "An option that is left out is as in the run. Here --opponents are the test's."
    parser.epilog += " --game names the new place of the run's own game."
    parser.add_argument(
        "run", metavar="RUN", help="a run or checkpoint; with {} in it, one for each opponent"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--dump-latents", action="store_true", help="save every step's latent")
    add_settings(parser, schema=ResponseSettings)
    add_settings(parser, {*TEST_OPTIONS, "game", "deadline_s"}, defaults=False)


def run(arguments: argparse.Namespace) -> None:
    with quiet_stdout():
        settings = given_settings(arguments) | given_settings(arguments, ResponseSettings)
        result = learner.test(arguments.run, dump_latents=arguments.dump_latents, **settings)
    from learner.storage.run_folder import to_json

    print(to_json(result) if arguments.json else describe(result))


def describe(result: TestResult) -> str:
    from learner.metrics.tables import describe_test
    from learner.setup.titles import short_names

    text = describe_test(result | {"opponents": short_names(result["opponents"])})
    return f"{text}\n\n{_shares(result['normalised'])}" if "normalised" in result else text


def _shares(scores: Normalised) -> str:
    import numpy as np

    from learner.metrics.tables import EPISODE_GROUPS, MOST_ROWS, table
    from learner.setup.titles import short_names

    names = short_names([row["opponent"] for row in scores["opponents"]])
    rows = [
        [
            name,
            *(row["random"], row["reward"], row["best"]),
            "trained" if row["response"] else "exact",
            _with_interval(row["share"]),
        ]
        for name, row in zip(names, scores["opponents"], strict=True)
    ]
    lines = [table(["opponent", "random", "agent", "best", "response", "share"], rows[:MOST_ROWS])]
    if len(rows) > MOST_ROWS:
        lines.append(f"and {len(rows) - MOST_ROWS} more: see --json")
    lines.append("")
    if len(curve := scores["by_episode"]) > 1:
        spans = np.array_split(curve, min(len(curve), EPISODE_GROUPS))
        lines.append(f"Through a trial: {' '.join(f'{span.mean():z.2f}' for span in spans)}")
    if scores["iqm"]:
        lines += [
            "Share of the way from a random mover to the best response, with 95% intervals:",
            f"interquartile mean {_with_interval(scores['iqm'])}, "
            f"mean {_with_interval(scores['mean'])}, worst {scores['worst']:z.2f}",
        ]
    if scores["iqm_from_zero"] is not None:
        published = f"{scores['iqm_from_zero']:.2f}"
        lines.append(f"The interquartile mean of agent / best, as papers give it, is {published}.")
    if steps := scores["response_steps"]:
        lines.append(f"A trained response had {steps:,} steps, and may fall short of the best.")
    return "\n".join([*lines, *scores["warnings"]])


def _with_interval(found: Interval | None) -> str:
    if found is None:
        return "none"
    ends = "" if math.isnan(found["low"]) else f" ({found['low']:z.2f} to {found['high']:z.2f})"
    return f"{found['value']:z.2f}{ends}"
