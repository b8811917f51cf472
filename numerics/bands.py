"""The carrier bands: where they lie, and how much of one shows in another."""

import numpy as np

# Frames last about 1/750 s, which is short against the fastest blade line and gives bins this far apart.
BIN_HZ = 750
# Bins 1 to 24 reach 18 kHz, above which the sea absorbs a vessel within a few kilometres.
BAND_EDGES = np.array([1, 2, 3, 4, 5, 7, 9, 11, 13, 16, 19, 22, 25])
BAND_BINS = np.diff(BAND_EDGES)
BANDS = len(BAND_BINS)
# Song, fish and minke pulses keep to this many bands, below 3.4 kHz. Shrimp and clicks are mostly above.
LOW_BANDS = 4

_apart = np.maximum(BAND_EDGES[:-1, None] - BAND_EDGES[None, 1:], BAND_EDGES[None, :-1] - BAND_EDGES[1:, None]) + 1
# The window's sidelobes, bounded from above: 19 dB down at two bins, and 15 dB more for each octave of distance.
# Nearer than that the main lobes overlap. [to, from], as a ratio of power densities for a tone at the band's edge.
LEAKAGE = np.where(_apart >= 2, 10**-1.9 * (np.maximum(_apart, 2) / 2) ** -5.0, 0.0)
LEAKAGE *= BAND_BINS[None, :] / BAND_BINS[:, None]
NEIGHBOURS = _apart < 2
