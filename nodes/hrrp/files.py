"""Range profiles in files: `.npz`, `.npy`, `.mat` and CSV, and the table that labels their tracks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.daynumbers import day_seconds, days_at_1970
from wakeline.formats.matlab import read_matlab
from wakeline.formats.tables import TABLE_SUFFIXES, Row, Table, column_key, open_table
from wakeline.nodes.hrrp.frames import NAMES, FrameSet, frame_set, plain_name
from wakeline.nodes.hrrp.profiles import Form
from wakeline.pipeline.errors import InputError, naming

ARRAY_SUFFIXES = (".npz", ".npy", ".mat")
_BIN_NAME = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+(?:e[-+]?\d+)?)?)(\D*)")


def read_frames(path: Path, form: Form = "profile", zone: tzinfo = UTC) -> FrameSet:
    """The frames in a file, as magnitudes. A frame with a missing or infinite value is all NaN."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    arrays = _table_arrays(path, zone) if is_table else _file_arrays(path)
    with naming(path):
        return frame_set(arrays if is_table else _days_as_seconds(arrays, zone), form)


def label_tracks(frames: FrameSet, path: Path) -> FrameSet:
    """The frames of the tracks that the table at `path` labels, in its columns `track` and `label`."""
    if frames.tracks is None:
        raise InputError("this labels tracks, and the frames have no track ids", place=path)
    labels: dict[str, str] = {}
    with open_table(path, NAMES["tracks"], NAMES["labels"]) as table:
        track_at, label_at = table.column(NAMES["tracks"]), table.column(NAMES["labels"])
        for row in table:
            if row.cells[label_at]:
                track, label = plain_name(table.text(row, track_at)), table.text(row, label_at)
                if labels.setdefault(track, label) != label:
                    raise table.error(row, label_at, f"track {track} is already labelled {labels[track]}")
    named = np.array([labels.get(track, "") for track in frames.tracks.tolist()])
    if not (named != "").any():
        raise InputError(f"none of its tracks is among the frames, whose first is {frames.tracks[0]}", place=path)
    return replace(frames, labels=named)[named != ""]


def _file_arrays(path: Path) -> dict[str, NDArray[Any]]:
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        raise InputError("profiles are read from .npz, .npy, .mat and .csv files", place=path)
    if not path.is_file():
        raise InputError("no such file", place=path)
    if suffix == ".mat":
        return read_matlab(path)
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"profiles": loaded}
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except PermissionError:
        raise
    except Exception as error:  # On damaged bytes, the header's parser and the zip reader raise errors of every kind.
        if "Object arrays" in str(error):
            raise InputError("it holds Python objects; save text as np.array(labels, str)", place=path) from error
        raise InputError("not a NumPy file, or a damaged one", place=path) from error


def _days_as_seconds(arrays: dict[str, NDArray[Any]], zone: tzinfo) -> dict[str, NDArray[Any]]:
    """The same arrays, with times in seconds where they were day numbers."""
    for name, times in arrays.items():
        numbers = column_key(name) in map(column_key, NAMES["times"]) and times.dtype.kind in "iuf"
        if numbers and (zero := days_at_1970(name, times)):
            return arrays | {name: np.array([day_seconds(day - zero, zone) for day in times.ravel().tolist()])}
    return arrays


def _table_arrays(path: Path, zone: tzinfo) -> dict[str, NDArray[Any]]:
    with open_table(path) as table:
        roles = {role: at for role, names in NAMES.items() if (at := table.find(names)) is not None}
        headless = not roles and _is_profile(table)
        bins = range(len(table.names)) if headless else _bin_columns(table, set(roles.values()))
        columns: dict[str, list[Any]] = {role: [] for role in ("profiles", *roles)}
        for row in chain([table.header] * headless, table):
            columns["profiles"].append(_values(table, row, bins))
            for role, at in roles.items():
                if role in ("labels", "tracks"):
                    columns[role].append(table.text(row, at))
                elif role == "times":
                    columns[role].append(table.seconds(row, at, zone))
                else:
                    columns[role].append(table.number(row, at, missing=True))
    if not columns["profiles"]:
        raise InputError("the table has no frames", place=path)
    return {role: np.array(column) for role, column in columns.items()}


def _is_profile(table: Table) -> bool:
    """Whether the first row is a frame. Numbers that rise all the way are a header, even after an index's blank."""
    try:
        first = _values(table, table.header, range(not table.names[0], len(table.names)))
    except InputError:
        return False
    return not (np.diff(first.real) > 0).all()


def _bin_columns(table: Table, taken: set[int]) -> list[int]:
    """The largest family of numbered columns, such as `bin0`, `bin1` and so on, in the order of their numbers."""
    families: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for at, name in enumerate(table.names):
        if at not in taken and (match := _BIN_NAME.fullmatch(name.casefold())):
            number = float(match[2].replace(",", "."))
            families.setdefault((column_key(match[1]), column_key(match[3])), []).append((number, at))
    if not families:
        raise table.error(table.header, None, "the range bins need numbered columns, such as bin0, bin1 and so on")
    (prefix, _), largest = max(families.items(), key=lambda family: len(family[1]))
    # In `bin-0`, `bin-1` and so on, the sign is a hyphen.
    hyphens = bool(prefix) and all(np.signbit(number) for number, _ in largest)
    return [at for _, at in sorted(largest, reverse=hyphens)]


def _values(table: Table, row: Row, bins: Sequence[int]) -> NDArray[Any]:
    try:
        return table.numbers([row], bins, missing=True).ravel()
    except InputError as error:
        try:  # as NumPy and MATLAB write complex numbers
            return np.array([complex(re.sub("i$", "j", row.cells[at].replace(" ", ""))) for at in bins])
        except ValueError:
            raise error from None
