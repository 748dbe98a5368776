"""Rewards that training adds to the game's own. Reported rewards never include them."""
