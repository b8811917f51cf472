"""The runtime: node contract, messages, graphs, links, workers and their supervisor. It knows nothing of sonar."""
