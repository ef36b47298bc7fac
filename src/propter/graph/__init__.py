"""Graphs: the type, traversal, equivalence classes, d-separation, knowledge, metrics and file formats."""
