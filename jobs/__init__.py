"""Whole jobs over a graph: archives, a live station, training, experiments, exports, comparisons and the demo."""
