"""The shipped graphs, as TOML."""
