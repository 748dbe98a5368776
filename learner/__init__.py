"""Training, and all that is done with a trained agent."""
