"""Tracks on a chart plotter."""
