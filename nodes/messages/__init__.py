"""The messages that stages exchange, one module a subject."""
