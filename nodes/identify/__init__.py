"""Batches of feature rows in, identities out."""
