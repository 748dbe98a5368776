"""Write one HTML file about runs, an experiment or a study, and its figures as PNG.

Runs that differ only in their seed are grouped. Small tests that the report needs are played and
saved in their runs, unless they are there already.
"""

import argparse
import sys

from sparring.learner import api
from sparring.learner.cli.flags import stdout_to_stderr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="the folder of a run, experiment or study")
    add("--out", metavar="FILE", help="report.html in the RUN; for several, in this folder")
    add("--no-tests", action="store_true", help="use saved tests only, and run no code of a run's")


def run(arguments: argparse.Namespace) -> None:
    with stdout_to_stderr():
        report = api.report(arguments.runs, arguments.out, tests=not arguments.no_tests)
    for (what, why), runs in report.left_out.items():
        print(f"Left out for {', '.join(runs)}: {what.lower()}. {why}", file=sys.stderr)
    figures = f", and its figures in {report.figures[0].parent}" if report.figures else ""
    print(f"Wrote {report.file}{figures}")
    for table in report.tables:
        print(f"Wrote {table}")
