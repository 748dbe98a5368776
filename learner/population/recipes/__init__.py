"""The recipes that train a pool's members.

To add one, subclass `PoolRecipe` in a new file here, and name it in `POOL_RECIPES` in
protocols/registries.py. fcp.py is the shortest example.
"""
