"""Training of the name model: `python -m propter.research.names`."""
