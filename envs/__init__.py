"""Games, stepped as batches: the built-in ones, and adapters for those of other APIs."""
