"""The drill's training: paced.py SETTINGS PAUSE_S. The file `last` names its last update.

Pauses let it outlast the faults on any machine, in few enough updates to repeat them quickly.
"""

import json
import sys
import time
from pathlib import Path

import sparring
from sparring.protocols.rows import Row

LAST = Path("last")


def is_over(row: Row) -> bool:
    if row["kind"] != "update":
        return False
    time.sleep(float(sys.argv[2]))
    return LAST.exists() and row["update"] >= int(LAST.read_text() or sys.maxsize)


if __name__ == "__main__":
    sparring.train(**json.loads(Path(sys.argv[1]).read_text()), callbacks=[is_over])
