"""The workers that actors run. They are plain classes, and know nothing of Ray."""
