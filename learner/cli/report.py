"""Write one HTML file about runs, and its figures as PNG.

Runs that differ only in their seed are grouped. Small tests that the report needs are played and
saved in their runs, unless they are there already.
"""

import argparse
import sys
from importlib.util import find_spec

from learner.cli.flags import quiet_stdout
from protocols.errors import InputError

EXTRA = ("matplotlib", "jinja2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--out", metavar="FILE", help="report.html in the run; for several runs, in this folder"
    )
    parser.add_argument(
        "--no-tests", action="store_true", help="use saved tests only, and run no code of a run's"
    )


def run(arguments: argparse.Namespace) -> None:
    if missing := [name for name in EXTRA if not find_spec(name)]:
        raise InputError(
            f"A report needs {' and '.join(missing)}. Install the report extra: in Sparring's "
            "folder, pip install '.[report]'"
        )
    from learner.jobs.report.page import write_report

    with quiet_stdout():
        report = write_report(
            arguments.runs, arguments.out, may_play=not arguments.no_tests, announce=print
        )
    for (what, why), runs in report.gaps.items():
        print(f"Left out for {', '.join(runs)}: {what.lower()}. {why}", file=sys.stderr)
    figures = f", and its figures in {report.figures[0].parent}" if report.figures else ""
    print(f"Wrote {report.file}{figures}")
