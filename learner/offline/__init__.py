"""Recorded play: datasets, recording, off-policy estimates and behaviour cloning."""
