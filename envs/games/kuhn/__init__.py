"""Kuhn poker: three cards, one bet, and an opponent whose bluffs give it away."""
