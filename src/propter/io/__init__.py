"""From bytes to a frame or an event log: delimited text, workbooks, Parquet and XES, and the parsing of cells."""
