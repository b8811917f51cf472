"""Recordings on disk as streams: which files there are, which recorder made each, and how they join."""
