"""Constraint-based methods, which infer a graph from conditional independence tests and share one adjacency search."""
