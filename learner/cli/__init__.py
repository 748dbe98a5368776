"""The command line. A command's module has a docstring, `add_arguments` and `run`.

It imports what is heavy inside `run`, so that help and mistyped flags are answered at once.
"""

import importlib
import sys

from learner.cli.flags import Parser, add_consent, normalised
from learner.jobs.signals import Stopped
from protocols.consent import allowing
from protocols.errors import InputError, RunError, suggestion

COMMANDS = (
    *("train", "test", "check", "watch", "report", "export"),
    *("pool", "exploit", "experiment"),
    *("record", "estimate", "clone"),
)


def run_command(arguments: list[str]) -> int:
    """The exit status: 0 done, 2 the input is wrong, 1 a failure."""
    try:
        return _dispatch(normalised(arguments))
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
            if name != "check":  # It alone opens no stored file.
                add_consent(command)
            given = command.parse(arguments[1:])
            with allowing(getattr(given, "trust", ()), getattr(given, "moved", ())):
                status: int | None = module.run(given)
            return status or 0
    if arguments[:1] not in ([], ["-h"], ["--help"], ["--help-all"]):
        raise InputError(
            f"There is no command {arguments[0]!r}.{suggestion(arguments[0], COMMANDS)} "
            f"The commands are {', '.join(COMMANDS)}."
        )
    parser.print_help()
    return 0
