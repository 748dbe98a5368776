"""`python -m tests.faults.dying MOMENT ARGUMENT...` trains, and is killed inside a checkpoint.

At `writing`, half of the new one is on disk. At `pruning`, all of it is, and so are the old ones.
"""

import os
import re
import signal
import sys

from sparring.learner.cli import run_command

CHECKPOINT = re.compile(r"update-\d+\.ckpt$")


def die_at(moment):
    def watch(event, arguments):
        if (moment, event) == ("writing", "os.rename") and CHECKPOINT.search(arguments[1]):
            os.truncate(arguments[0], os.stat(arguments[0]).st_size // 2)  # noqa: PTH116
            os.kill(os.getpid(), signal.SIGKILL)
        if (moment, event) == ("pruning", "os.remove") and CHECKPOINT.search(arguments[0]):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


if __name__ == "__main__":
    die_at(sys.argv[1])
    sys.exit(run_command(["train", *sys.argv[2:]]))
