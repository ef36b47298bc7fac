"""Errors, options, diagnostics, the run context, executors, compilation and atomic output."""
