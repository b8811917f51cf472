"""A few seconds of sound and a waterfall for each passage, so that a person can check it."""
