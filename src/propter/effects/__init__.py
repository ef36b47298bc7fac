"""The causal model of a result, and the questions that it answers."""
