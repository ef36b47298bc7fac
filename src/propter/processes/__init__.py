"""From an event log to a table of cases, and what it says about the process."""
