"""Pure functions, with no settings, files or Ray."""
