"""From the items of a survey to the constructs that they measure."""
