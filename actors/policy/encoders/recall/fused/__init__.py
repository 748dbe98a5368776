"""Recall in compiled code, for acting and for learning on a CPU."""
