"""What is done now and then, between updates."""
