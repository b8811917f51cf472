"""Training the classifier that tells a propeller from clutter."""
