"""DEMON: from sound to the whitened, limited envelopes of a bank of carrier bands."""
