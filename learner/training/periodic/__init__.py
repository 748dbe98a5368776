"""The work between updates: online tests, validation and callbacks."""
