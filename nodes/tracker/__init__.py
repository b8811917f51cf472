"""The tracker: finds harmonic combs in the envelopes, rejects those that are no vessel, and follows the rest."""
