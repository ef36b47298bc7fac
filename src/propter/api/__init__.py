"""The public functions, the Result, and its stored form."""
