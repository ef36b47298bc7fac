"""From the user's data to the view that a search reads, with one module for each job. Start at `pipeline`."""
