"""Pools of partners and rivals: the recipes that train them, cross-play, and the verdict."""
