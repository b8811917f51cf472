"""One-minute spectra of the whole soundscape, and the noise that each ship radiates."""
