"""Training: launching a run, the loop in trainer.py, and the parts that the loop calls."""
