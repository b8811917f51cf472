"""The report: one HTML file that needs nothing else, and prints well."""

from wakeline.console.report.page import render

__all__ = ["render"]
