"""Rows in groups: fixed effects, the within transformation, and its bias in short panels."""
