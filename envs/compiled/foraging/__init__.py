"""Level-based foraging: its twin, and scripted strangers for the twin and the original."""
