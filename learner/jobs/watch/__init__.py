"""Watching: one trial, step by step, with what the agent makes of its opponent."""
