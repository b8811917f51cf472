"""Whole jobs over the graph: analysis of archives, recording, replay, simulation and benchmarks."""
