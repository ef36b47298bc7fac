"""What the names and descriptions of columns say about their causal order, and about the kind of their values."""
