"""Reads and writes datasets of logged play.

shards.py finds the files. readers.py and text.py read them as tables (table.py), under the names in
columns.py. parsing.py and spaces.py check the tables and turn them into steps, and steps.py joins
those into whole histories. dataset.py runs all of that as a stream. writing.py writes the files of
`sparring record`.
"""

from importlib.util import find_spec

from sparring.protocols.errors import InputError

if find_spec("pyarrow") is None:
    raise InputError(
        "Recorded play needs pyarrow, which is not installed. "
        "In Sparring's folder, run: pip install '.[offline]'"
    )
