"""Effects and counterfactuals in time series."""
