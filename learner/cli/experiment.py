"""Run games × methods × seeds from one file, and write their tables and a report.

The same command continues after an interruption, and reuses the runs that are finished.
"""

import argparse
from typing import Any

from sparring.learner import api
from sparring.learner.cli.flags import (
    add_settings,
    given_settings,
    print_unless_closed,
    stdout_to_stderr,
)
from sparring.protocols.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [--out DIR] [--actors N] [--seeds N] [--json] [option ...]"
    parser.epilog = "The other options are settings of every run, and override the file's."
    add = parser.add_argument
    add("file", metavar="FILE", help="games, methods, seeds and settings, in YAML or TOML")
    add("--out", metavar="DIR", help="for the runs, tables and report (runs/ and the file's name)")
    add("--actors", metavar="N", help="runs at a time; 0 runs them here in turn (one a core)")
    add("--seeds", nargs="+", metavar="N", help="a count, or a list: 1 2 5, or [5] for one")
    add("--games", nargs="+", default=(), metavar="NAME", help="only these of the file's")
    add("--methods", nargs="+", default=(), metavar="NAME", help="only these of the file's")
    add("--dry-run", action="store_true", help="check the file and list the runs, and start none")
    add("--json", action="store_true", help="print the results as one JSON object")
    others = Settings.__dataclass_fields__.keys() - {"out", "actors", "game", "seed"}
    add_settings(parser, others, defaults=False, brief={"steps", "address"})


def run(arguments: argparse.Namespace) -> int:
    from sparring.learner.experiment.tables import as_text
    from sparring.learner.storage.run_folder import to_json

    given = {name: value for name, value in given_settings(arguments).items() if value is not None}
    given |= {"games": arguments.games, "methods": arguments.methods}
    given |= {"seeds": arguments.seeds and " ".join(arguments.seeds)}
    if arguments.dry_run:
        _list_runs(arguments.file, given, arguments.json)
        return 0
    with stdout_to_stderr():
        result = api.experiment(arguments.file, **given)
    text = f"{as_text(result)}\nThe tables, the report and the runs are in {result['out']}"
    print_unless_closed(to_json(result) if arguments.json else text)
    return 1 if result["failures"] else 0


def _list_runs(file: str, given: dict[str, Any], as_json: bool) -> None:
    from sparring.learner.metrics.text import format_table
    from sparring.learner.storage.run_folder import to_json

    with stdout_to_stderr():
        cells = api.experiment_dry_run(file, **given)
    rows = [list(cell.values()) for cell in cells]
    print(to_json({"cells": cells}) if as_json else format_table(list(cells[0]), rows))
