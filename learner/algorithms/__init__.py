"""The one learner, and the methods that plug into it."""
