"""Enes for time series: the same network, trained on other features and simulations. Start at `method`."""
