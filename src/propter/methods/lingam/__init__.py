"""Linear structural equation models whose directions are identified by non-Gaussian noise."""
