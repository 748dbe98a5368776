"""Where a run reports to: metrics.jsonl, Prometheus and the terminal."""
