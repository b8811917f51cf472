"""The result store: a folder with an SQLite database and JSON lines. One `Writer` fills it, any `Store` reads it."""

from wakeline.nodes.store.database import DATABASE, LINES
from wakeline.nodes.store.reader import Filter, Store
from wakeline.nodes.store.rows import as_record, differences
from wakeline.nodes.store.writer import Writer

__all__ = ["DATABASE", "LINES", "Filter", "Store", "Writer", "as_record", "differences"]
