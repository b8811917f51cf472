"""What is left to hear of an archive."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.catalog import Catalog, catalog
from wakeline.nodes.ingest.files import read_files
from wakeline.nodes.ingest.ledger import Ledger
from wakeline.nodes.ingest.rows import read_rows
from wakeline.nodes.ingest.unlisted import read_unlisted
from wakeline.nodes.store import Store
from wakeline.pipeline.errors import naming
from wakeline.pipeline.progress import Progress


def take_stock(
    paths: Sequence[str | Path], sensors: Mapping[str, Sensor], store: Store | None, progress: Progress | None = None
) -> Catalog:
    """The sound in `paths`, with what `store` has heard of it marked as done.

    Raises `InputError` where the store's sound was analysed with other settings of its sensor.
    """
    files = read_files(paths, sensors, progress)
    if store is None:
        return catalog(files, sensors)
    ledger = Ledger(read_rows(store), read_unlisted(store))
    found = catalog(files, sensors, ledger)
    with naming(store.folder):
        for name, sensor in found.sensors.items():
            ledger.refuse_changes(name, sensor)
    return found
