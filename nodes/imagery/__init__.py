"""Interpretable association of panchromatic and multispectral ship images."""
