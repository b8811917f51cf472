"""Benchmarks: what each node costs, what a graph can carry, and Wakeline beside its baselines."""
