"""Simulated vessels and seas, as sound and as DEMON spectra, with their truth."""
