"""Predator-prey: chase the prey that your partner ignores, with little to see but from a tower."""
