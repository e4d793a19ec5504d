"""The opt-in alerts that compare a pipeline with its own past: `anomaly` and `at_risk`."""
