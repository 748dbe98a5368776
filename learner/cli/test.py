"""Test a saved agent online: it meets each opponent with an empty history, and adapts."""

import argparse
import math

from sparring.learner import api
from sparring.learner.cli.flags import add_settings, given_settings, stdout_to_stderr
from sparring.protocols.results import Interval, Normalised, TestResult
from sparring.protocols.settings.league import ResponseSettings
from sparring.protocols.settings.schema import TEST_OPTIONS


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
    with stdout_to_stderr():
        settings = given_settings(arguments) | given_settings(arguments, ResponseSettings)
        result = api.test(arguments.run, dump_latents=arguments.dump_latents, **settings)
    from sparring.learner.storage.run_folder import to_json

    print(to_json(result) if arguments.json else describe_result(result))


def describe_result(result: TestResult) -> str:
    """Return the table of returns, followed by any normalised scores."""
    from sparring.learner.config.names import short_names
    from sparring.learner.metrics.text import describe_test

    text = describe_test(result | {"opponents": short_names(result["opponents"])})
    return f"{text}\n\n{_describe_scores(result['normalised'])}" if "normalised" in result else text


def _describe_scores(scores: Normalised) -> str:
    """Return a table of each opponent's share, and the aggregates over the opponents."""
    import numpy as np

    from sparring.learner.config.names import short_names
    from sparring.learner.evaluation.shares import shares_and_families
    from sparring.learner.metrics.text import EPISODE_GROUPS, MAX_ROWS, format_table

    names = short_names([row["opponent"] for row in scores["opponents"]])
    rows = [
        [
            name,
            *(row["random"], row["reward"], row["best"]),
            "agent" if row["beaten"] else "trained" if row["response"] else "exact",
            _format_interval(row["share"]),
        ]
        for name, row in zip(names, scores["opponents"], strict=True)
    ]
    lines = [
        format_table(["opponent", "random", "agent", "best", "response", "share"], rows[:MAX_ROWS])
    ]
    if len(rows) > MAX_ROWS:
        lines.append(f"and {len(rows) - MAX_ROWS} more: see --json")
    lines.append("")
    if len(curve := scores["by_episode"]) > 1:
        spans = np.array_split(curve, min(len(curve), EPISODE_GROUPS))
        lines.append(f"Through a trial: {' '.join(f'{span.mean():z.2f}' for span in spans)}")
    if scores["iqm"]:
        over = "trials" if shares_and_families(scores["opponents"])[1] is None else "opponents"
        lines += [
            "Share of the way from a random mover to the best response, "
            f"with 95% intervals over {over}:",
            f"interquartile mean {_format_interval(scores['iqm'])}, "
            f"mean {_format_interval(scores['mean'])}, worst {scores['worst']:z.2f}",
        ]
    if scores["iqm_from_zero"] is not None:
        published = f"{scores['iqm_from_zero']:.2f}"
        lines.append(f"The interquartile mean of agent / best, as papers give it, is {published}.")
    if steps := scores["response_steps"]:
        lines.append(f"Responses trained for up to {steps:,} steps, and bound the best from below.")
    return "\n".join([*lines, *scores["warnings"]])


def _format_interval(interval: Interval | None) -> str:
    """Return text such as `0.50 (0.42 to 0.58)`, without the ends if they are unknown."""
    if interval is None:
        return "none"
    ends = (
        ""
        if math.isnan(interval["low"])
        else f" ({interval['low']:z.2f} to {interval['high']:z.2f})"
    )
    return f"{interval['value']:z.2f}{ends}"
