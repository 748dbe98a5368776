"""The command line. Each command is a module with a docstring, `add_arguments` and `run`.

Heavy libraries are imported inside `run`, so that help and mistyped flags are answered at once.
"""

import argparse
import importlib
import sys
from types import ModuleType

from sparring.learner.cli.flags import Parser, add_trust_flags, normalise_flags
from sparring.learner.training.signals import Stopped
from sparring.protocols.consent import allowing
from sparring.protocols.errors import InputError, RunError, suggestion

COMMANDS = (
    *("train", "test", "check", "watch", "play", "report", "export"),
    *("pool", "exploit", "experiment"),
    *("record", "estimate", "clone"),
)


def run_command(arguments: list[str]) -> int:
    """Run a command, and return its exit status: 0 if done, 2 for wrong input, 1 for a failure."""
    try:
        return _dispatch(normalise_flags(arguments))
    except (InputError, RunError) as error:
        print(f"sparring: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except (KeyboardInterrupt, Stopped):
        print("sparring: Interrupted.", file=sys.stderr)
        return 1


def _dispatch(arguments: list[str]) -> int:
    parser = Parser(prog="sparring", description="Train agents that adapt to strangers.")
    parser.add_argument("--version", action="store_true", help="show Sparring's version")
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"sparring {version('sparring')}")
        return 0
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        if arguments[:1] == [name]:
            module.add_arguments(command)
            if name != "check":  # Only `check` opens no stored file.
                add_trust_flags(command)
            return _run(module, command.parse(arguments[1:]))
    if arguments[:1] not in ([], ["-h"], ["--help"], ["--help-all"]):
        raise InputError(
            f"There is no command {arguments[0]!r}.{suggestion(arguments[0], COMMANDS)} "
            f"The commands are {', '.join(COMMANDS)}."
        )
    parser.print_help()
    return 0


def _run(command: ModuleType, arguments: argparse.Namespace) -> int:
    from sparring.learner.config.probe import probing_once

    trust, moved = getattr(arguments, "trust", ()), getattr(arguments, "moved", ())
    with allowing(trust, moved), probing_once():
        status: int | None = command.run(arguments)
    return status or 0
