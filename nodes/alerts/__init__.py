"""Alerts: a rule over passages, and a webhook that is told of each one once."""
