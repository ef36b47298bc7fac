"""Effect estimators over arrays. Each maps a `Sample` to an `Estimate`, or raises `NotEstimableError`."""
