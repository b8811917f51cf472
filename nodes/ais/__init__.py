"""AIS: which vessel a passage was, and which vessels came near and were not heard."""
