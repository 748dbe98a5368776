"""Off-policy estimators: importance sampling, fitted-Q evaluation and doubly robust."""
