"""A folder that a recorder fills."""
