"""The report, served live on this machine, so that each correction refits at once."""
