"""Training Enes. Start at `pipeline`."""
