"""The console: a page and a JSON interface on a result store and its running graph, and the report."""
