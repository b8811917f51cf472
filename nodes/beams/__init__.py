"""Hydrophone arrays: bearings, a beam steered at each, and one passage a vessel."""
