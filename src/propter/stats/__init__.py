"""Statistical routines with arrays in and arrays out.

A data matrix has one row for each variable and one column for each observation, unless a docstring says otherwise.
"""
