"""What a user's function or class depends on, found by reading its code. Begin at search.py."""
