"""Greedy search over equivalence classes."""
