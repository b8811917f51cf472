"""A graph run on many stretches of a recorded source at once, with the results of one pass."""
