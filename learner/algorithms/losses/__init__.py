"""Losses beside the algorithm's own. They shape what the history is summed up to."""
