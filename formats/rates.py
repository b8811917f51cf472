"""The sample rates that Wakeline takes, and the grid on which it handles sound."""

# Below this a recording holds too few of a ship's tones; above it lies no hydrophone recorder.
LOWEST_RATE_HZ = 1_000
HIGHEST_RATE_HZ = 768_000
# Below this a recording holds too little of the cavitation band for a propeller to be heard.
LOWEST_PROPELLER_RATE_HZ = 8_000
# Stages work on this much sound at a time, so files are read in multiples or even parts of it.
GRID_S = 5
