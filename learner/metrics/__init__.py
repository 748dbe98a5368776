"""Sends a run's metrics to the terminal, Prometheus, TensorBoard and Weights & Biases."""
