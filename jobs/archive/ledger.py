"""Which files a store has, also where they have moved or grown."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.catalog import Catalog, Earlier, catalog, piece_ids
from wakeline.nodes.ingest.files import File, read_files
from wakeline.nodes.ingest.play import fingerprint
from wakeline.nodes.store import Fields, Store, differences
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress


def take_stock(
    paths: Sequence[str | Path], sensors: Mapping[str, Sensor], store: Store | None, progress: Progress | None = None
) -> Catalog:
    """The sound in `paths`, with what `store` has heard of it marked as done.

    Raises `InputError` where the store's sound was analysed with other settings of its sensor.
    """
    files, earlier = recognise(read_files(paths, sensors, progress), read_ledger(store) if store else {})
    found = catalog(files, sensors, earlier)
    found.resumed = bool(earlier)
    before = {row["sensor"]: row["settings"] for row in earlier.values()}
    for name in found.sensors.keys() & before.keys():
        changes = differences(before[name], found.sensors[name].model_dump(mode="json", exclude_none=True))
        if store and changes:
            listed = "; ".join(f"{key} was {was}, and is now {now}" for key, (was, now) in changes.items())
            raise InputError(
                f"{store.folder}: {name} was analysed with other settings ({listed}). Give --out a new folder"
            )
    return found


def read_ledger(store: Store) -> dict[str, Fields]:
    """The store's `file` records, by id."""
    rows = store.query("SELECT sensor, time, record FROM records WHERE type = 'file'")
    records = (json.loads(record) | {"sensor": sensor, "time": time} for sensor, time, record in rows)
    return {record["id"]: record for record in records}


def recognise(files: Sequence[File], ledger: Earlier) -> tuple[list[File], Earlier]:
    """The files, with a fault for any that has changed; and the ledger, with moved files under their new paths."""
    by_name = defaultdict(list)
    for key, row in ledger.items():
        if key == row["path"]:
            by_name[key.rpartition("/")[2]].append(row)
    paths, earlier, checked = {file.path for file in files}, dict(ledger), []
    for file in files:
        keys = [] if file.fault else piece_ids(file)
        if rows := {key: ledger[key] for key in keys if key in ledger}:
            row = next(iter(rows.values()))
            if (grown := _growth(file.path, row)) is None:
                file = file._replace(fault="it has changed since it was analysed here. Give --out a new folder")
            elif grown:
                earlier |= {key: {**row, "state": "open"} for key, row in rows.items()}
        elif keys:
            for row in by_name.get(file.path.rpartition("/")[2], ()):
                if (old := row["path"]) not in paths and old in earlier and _growth(file.path, row) == 0:
                    renamed = {key: old + key.removeprefix(file.path) for key in keys}
                    earlier |= {key: earlier.pop(was) for key, was in renamed.items() if was in earlier}
                    break
        checked.append(file)
    return checked, earlier


def _growth(path: str, row: Mapping[str, Any]) -> int | None:
    """The bytes that a recorder has added to the file of `row`, or None where this is another file."""
    grown: int = Path(path).stat().st_size - row["bytes"]
    return grown if grown >= 0 and fingerprint(path, row["bytes"]) == row["print"] else None
