"""Methods for time series. Each estimates one stationary graph, whose edges all end at lag 0."""
