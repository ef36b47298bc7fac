"""Continuous optimisation methods, which replace the acyclicity constraint by a differentiable penalty."""
