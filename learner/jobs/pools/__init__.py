"""The recipes that make a pool, and the judging of one. protocols/registries.py names them."""
