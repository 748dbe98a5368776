"""Datasets. Files become tables, tables become steps, and steps are joined into whole histories."""

from importlib.util import find_spec

from protocols.errors import InputError

if find_spec("pyarrow") is None:
    raise InputError(
        "Recorded play needs pyarrow, which is not installed. "
        "In Sparring's folder, run: pip install '.[offline]'"
    )
