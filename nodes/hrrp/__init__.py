"""Radar range profiles in, classes out."""
