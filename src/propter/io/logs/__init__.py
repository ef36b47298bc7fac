"""Event logs: from a table or an XES file to the activity instances of each case, with start and end times."""
