"""The significance level that every test in preprocessing shares."""

ALPHA = 0.01  # The family-wise error rate of one decision: divide it by the number of tests behind that decision.
