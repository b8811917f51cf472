"""Range profiles in files: `.npz`, `.npy`, `.mat` and CSV, and the table that labels their tracks."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.profiles import Form, Profiles, magnitudes
from wakeline.nodes.naming import naming
from wakeline.nodes.tables import LATEST_S, TABLE_SUFFIXES, Row, Table, column_key, open_table
from wakeline.pipeline.errors import InputError

ARRAY_SUFFIXES = (".npz", ".npy", ".mat")
# What an array or a column beside the profiles may be called.
NAMES = {
    "labels": ("label", "labels", "class"),
    "tracks": ("track", "tracks", "track_id"),
    "times": ("time", "times", "time_s", "timestamp"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon"),
    "positions": ("positions", "position"),
}
_BIN_NAME = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+(?:e[-+]?\d+)?)?)(\D*)")


@dataclass(frozen=True)
class FrameSet:
    """Profiles (frames, bins), and whatever else is known of each frame."""

    profiles: Profiles
    labels: NDArray[np.str_] | None = None
    tracks: NDArray[np.str_] | None = None
    times: NDArray[np.float64] | None = None
    positions: NDArray[np.float64] | None = None
    """(frames, 2): latitude and longitude in degrees, NaN where unknown."""

    def __len__(self) -> int:
        return len(self.profiles)

    def __getitem__(self, frames: NDArray[Any] | slice) -> "FrameSet":
        return FrameSet(**{name: array[frames] for name, array in vars(self).items() if array is not None})

    @staticmethod
    def joined(parts: Sequence["FrameSet"]) -> "FrameSet":
        """One set after another, with what all of them have."""
        if len(sizes := sorted({part.profiles.shape[1] for part in parts})) > 1:
            raise InputError(f"some profiles have {sizes[0]} bins, and others {sizes[-1]}")
        names = [name for name in vars(parts[0]) if all(getattr(part, name) is not None for part in parts)]
        return FrameSet(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    @property
    def truth(self) -> NDArray[np.str_]:
        """The labels, where they are needed."""
        if self.labels is None:
            raise InputError("the frames have no labels: add an array or column `labels`, or a table of tracks' labels")
        return self.labels

    @property
    def groups(self) -> NDArray[Any]:
        """What keeps near copies together: the tracks or, with none, each frame by itself."""
        return np.arange(len(self)) if self.tracks is None else self.tracks


def read_frames(path: Path, form: Form = "profile", zone: tzinfo = UTC) -> FrameSet:
    """The frames in a file, as magnitudes. A frame with a missing or infinite value is all NaN."""
    arrays = _table_arrays(path, zone) if path.suffix.lower() in TABLE_SUFFIXES else _file_arrays(path)
    with naming(path):
        return frame_set(arrays, form)


def frame_set(arrays: dict[str, NDArray[Any]], form: Form) -> FrameSet:
    """The frames in named arrays, checked. An array called `returns` is in stepped frequency."""
    arrays = {column_key(name): array for name, array in arrays.items()}
    found = {role: arrays[key] for role, names in NAMES.items() for key in map(column_key, names) if key in arrays}
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and min(array.shape) > 2]
    name = next((name for name in ("profiles", "returns") if name in arrays), None)
    if name is None and len(matrices) != 1:
        raise InputError(f"no array is called profiles or returns; there are: {', '.join(arrays) or 'none'}")
    profiles = magnitudes(np.atleast_2d(arrays[name or matrices[0]]), "stepped" if name == "returns" else form)
    frames = len(profiles)
    for role, array in found.items():
        width = 2 if role == "positions" else 1
        if array.size != width * frames or (width == 2 and array.shape[-1] != 2):
            raise InputError(f"{role} is shaped {array.shape}, and the profiles are {frames} rows, one a frame")
        if role not in ("labels", "tracks") and array.dtype.kind not in "iuf" + "M" * (role == "times"):
            raise InputError(f"{role} must be numbers, and they are {array.dtype}")
    if "latitude" in found and "longitude" in found:
        found["positions"] = np.stack([found["latitude"].ravel(), found["longitude"].ravel()], 1)
    return FrameSet(
        profiles,
        labels=_names(found["labels"], "label") if "labels" in found else None,
        tracks=_names(found["tracks"], "track") if "tracks" in found else None,
        times=_seconds(found["times"].ravel()) if "times" in found else None,
        positions=_positions(found["positions"]) if "positions" in found else None,
    )


def label_tracks(frames: FrameSet, path: Path) -> FrameSet:
    """The frames of the tracks that the table at `path` labels, in its columns `track` and `label`."""
    if frames.tracks is None:
        raise InputError(f"{path}: this labels tracks, and the frames have no track ids")
    labels: dict[str, str] = {}
    with open_table(path, NAMES["tracks"], NAMES["labels"]) as table:
        track_at, label_at = table.column(NAMES["tracks"]), table.column(NAMES["labels"])
        for row in table:
            if row.cells[label_at]:
                track, label = _whole(table.text(row, track_at)), table.text(row, label_at)
                if labels.setdefault(track, label) != label:
                    raise table.error(row, label_at, f"track {track} is already labelled {labels[track]}")
    named = np.array([labels.get(track, "") for track in frames.tracks.tolist()])
    if not (named != "").any():
        raise InputError(f"{path}: none of its tracks is among the frames, whose first is {frames.tracks[0]}")
    return replace(frames, labels=named)[named != ""]


def _file_arrays(path: Path) -> dict[str, NDArray[Any]]:
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        raise InputError(f"{path}: profiles are read from .npz, .npy, .mat and .csv files")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if suffix == ".mat":
        return _matlab_arrays(path)
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"profiles": loaded}
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except (ValueError, EOFError, BadZipFile, zlib.error, MemoryError) as error:
        if "Object arrays" in str(error):
            raise InputError(f"{path}: it holds Python objects; save text as np.array(labels, str)") from error
        raise InputError(f"{path}: not a NumPy file, or a damaged one") from error


def _matlab_arrays(path: Path) -> dict[str, NDArray[Any]]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        loaded = loadmat(path, squeeze_me=True)
    except NotImplementedError as error:
        raise InputError(f"{path}: this is a version 7.3 file; in MATLAB, save it again with '-v7'") from error
    except (MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
        raise InputError(f"{path}: not a MATLAB file, or a damaged one") from error
    return {name: np.asarray(array) for name, array in loaded.items() if not name.startswith("__")}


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
        raise InputError(f"{path}: the table has no frames")
    return {role: np.array(column) for role, column in columns.items()}


def _is_profile(table: Table) -> bool:
    """Whether the first row is a frame. Bin numbers and ranges, which rise all the way, are a header."""
    try:
        first = _values(table, table.header, range(len(table.names)))
    except InputError:
        return False
    return not (np.diff(first.real) > 0).all()


def _bin_columns(table: Table, taken: set[int]) -> list[int]:
    """The largest family of numbered columns, such as `bin0`, `bin1` and so on, in the order of their numbers."""
    families: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for at, name in enumerate(table.names):
        if at not in taken and (match := _BIN_NAME.fullmatch(name.casefold())):
            families.setdefault((match[1], match[3]), []).append((float(match[2].replace(",", ".")), at))
    if not families:
        raise table.error(table.header, None, "the range bins need numbered columns, such as bin0, bin1 and so on")
    largest = max(families.values(), key=len)
    return [at for _, at in sorted(largest)]


def _values(table: Table, row: Row, bins: Sequence[int]) -> NDArray[Any]:
    try:
        return table.numbers([row], bins, missing=True).ravel()
    except InputError as error:
        try:  # as NumPy and MATLAB write complex numbers
            return np.array([complex(re.sub("i$", "j", row.cells[at].replace(" ", ""))) for at in bins])
        except ValueError:
            raise error from None


def _names(array: NDArray[Any], what: str) -> NDArray[np.str_]:
    values = array.ravel().tolist()
    names = [_whole((v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip()) for v in values]
    for frame, name in enumerate(names):
        if name in ("", "nan", "[]"):
            raise InputError(f"frame {frame} has no {what}")
    return np.array(names)


def _whole(name: str) -> str:
    """MATLAB and pandas write track 7 as 7.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", name)


def _seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    if times.dtype.kind == "M":
        times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    bad = np.flatnonzero(~((times >= 0) & (times < LATEST_S)))
    if len(bad):
        raise InputError(f"frame {bad[0]} has the time {times[bad[0]]}; give seconds, from 1970 UTC or from the start")
    return times.astype(np.float64)


def _positions(array: NDArray[Any]) -> NDArray[np.float64]:
    positions = array.reshape(-1, 2).astype(np.float64)
    bad = np.flatnonzero((np.abs(positions) > (90, 180)).any(1))
    if len(bad):
        raise InputError(f"frame {bad[0]} is at {positions[bad[0]]}, which is no latitude and longitude in degrees")
    return positions
