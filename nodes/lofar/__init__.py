"""The narrowband spectrum of the sound itself: a vessel's tones, and transits found with no propeller beat."""
