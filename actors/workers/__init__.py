"""What actors run: plain classes, which know nothing of Ray."""
