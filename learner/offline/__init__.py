"""The Python entry points of recording, estimating and cloning."""
