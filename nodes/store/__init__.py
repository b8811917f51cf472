"""The result store: a folder with an SQLite database and JSON lines. One `Writer` fills it, any `Store` reads it."""

from wakeline.nodes.store.database import DATABASE, LINES
from wakeline.nodes.store.filter import Filter
from wakeline.nodes.store.reader import Store
from wakeline.nodes.store.rows import Fields, as_record, differences, is_final
from wakeline.nodes.store.writer import Writer

__all__ = ["DATABASE", "LINES", "Fields", "Filter", "Store", "Writer", "as_record", "differences", "is_final"]
