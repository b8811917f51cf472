"""Alerts: a rule over passages, and a webhook or a service that is told of each one once."""
