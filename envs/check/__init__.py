"""Checks of a game: the quick one before every run, and the full one of `sparring check`."""
