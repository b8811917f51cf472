"""Reviews as the tables that `blades train` and `identify train` read."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wakeline.formats.sheets import write_csv
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.numerics.feature_names import FEATURE_NAMES


def write_training(store: Store, folder: Path) -> list[Path]:
    """Write `labels.csv` and `spectra.csv` for the propellers that were judged, and `features.csv` for named vessels.

    Only what a person said is a label. Rejected passages are left out.
    """
    reviewed = [one for one in store.passages(Filter(review="any")) if one["review"]["verdict"] != "rejected"]
    judged = [one for one in reviewed if one["review"]["shaft_hz"] or one["review"]["blades"]]
    grids = {one["id"]: grid for one in judged if (grid := _grid(store, one["id"]))}
    step_hz, bins = max(grids.values(), key=lambda grid: grid[1], default=(1.0, 0))
    frequencies = np.arange(bins) * step_hz
    labels = (
        [one["id"], _vessel(one), one["review"]["shaft_hz"], one["review"]["blades"]]
        for one in judged
        if one["id"] in grids
    )
    folder.mkdir(parents=True, exist_ok=True)
    return [
        write_csv(folder / "labels.csv", ["id", "vessel", "shaft_hz", "blades"], labels),
        write_csv(
            folder / "spectra.csv", ["id", *(f"{hz:.9g}" for hz in frequencies)], _spectra(store, grids, frequencies)
        ),
        write_csv(folder / "features.csv", ["label", *FEATURE_NAMES], _features(store, reviewed)),
    ]


def _vessel(passage: Fields) -> str:
    """What keeps one vessel's passages on one side of a split: its name, or else its MMSI, or else the passage's id."""
    ais = passage.get("ais") or {}
    return str(passage["review"]["vessel"] or ais.get("name") or ais.get("mmsi") or passage["id"])


def _grid(store: Store, id: str) -> tuple[float, int] | None:
    arrays = store.arrays(id)
    return (arrays["step_hz"], len(arrays["spectrum"])) if arrays and arrays["spectrum"] is not None else None


def _spectra(store: Store, grids: dict[str, tuple[float, int]], frequencies: np.ndarray) -> Iterator[Sequence[object]]:
    for id, (step_hz, bins) in grids.items():
        spectrum = (store.arrays(id) or {})["spectrum"]
        power = np.interp(frequencies, np.arange(bins) * step_hz, spectrum, right=np.median(spectrum))
        yield [id, *(float(f"{value:.6g}") for value in power)]


def _features(store: Store, reviewed: list[Fields]) -> Iterator[Sequence[object]]:
    for passage in reviewed:
        name, row = passage["review"]["vessel"], (store.arrays(passage["id"]) or {}).get("features")
        if name and row is not None:
            yield [name, *(float(f"{value:.7g}") if np.isfinite(value) else None for value in row)]
