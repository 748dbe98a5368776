"""Test a saved agent online: it meets each opponent with an empty history, and adapts."""

import argparse

import learner
from learner.cli.flags import add_settings, given_settings, quiet_stdout
from protocols.settings.schema import TEST_OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--test-pass N] [--opponents SPEC ...] [--json] [option ...]"
    parser.epilog = "An option that is left out is as in the run. Here --opponents are the test's."
    parser.epilog += " --game names the new place of the run's own game."
    parser.add_argument(
        "run", metavar="RUN", help="a run or checkpoint; with {} in it, one for each opponent"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--dump-latents", action="store_true", help="save z for every step")
    add_settings(parser, {*TEST_OPTIONS, "game", "deadline_s"}, defaults=False)


def run(arguments: argparse.Namespace) -> None:
    with quiet_stdout():
        settings = given_settings(arguments)
        result = learner.test(arguments.run, dump_latents=arguments.dump_latents, **settings)
    from learner.metrics.tables import describe_test
    from learner.storage.run_folder import to_json

    print(to_json(result) if arguments.json else describe_test(result))
