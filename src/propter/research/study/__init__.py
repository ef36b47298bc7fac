"""Studies: data sets, by methods, by settings, by seeds."""
