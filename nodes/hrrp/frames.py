"""A set of radar frames, and the checks on the arrays that it is made from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.tables import LATEST_S, column_key
from wakeline.nodes.hrrp.profiles import SAME_BIN, Form, Profiles, magnitudes
from wakeline.pipeline.errors import InputError

# What an array or a column beside the profiles may be called.
NAMES = {
    "labels": ("label", "labels", "class"),
    "tracks": ("track", "tracks", "track_id"),
    "times": ("time", "times", "time_s", "timestamp"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "positions": ("positions", "position"),
    "aspects": ("aspect", "aspects", "aspect_deg"),
    "bin_m": ("bin_m", "bin_size_m"),
}


@dataclass(frozen=True)
class FrameSet:
    """Profiles (frames, bins), and whatever else is known of each frame."""

    profiles: Profiles
    labels: NDArray[np.str_] | None = None
    tracks: NDArray[np.str_] | None = None
    times: NDArray[np.float64] | None = None
    positions: NDArray[np.float64] | None = None
    """(frames, 2): latitude and longitude in degrees, NaN where unknown."""
    aspects: NDArray[np.float64] | None = None
    """In degrees, NaN where unknown: 0 where the radar is dead ahead of the target, and 90 where it is to port."""
    bin_m: float | None = None
    """The size of a range bin."""

    def __len__(self) -> int:
        return len(self.profiles)

    def __getitem__(self, frames: NDArray[Any] | slice) -> "FrameSet":
        return replace(self, **{name: array[frames] for name, array in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    @staticmethod
    def joined(parts: Sequence["FrameSet"]) -> "FrameSet":
        """One set after another, with what all of them have."""
        if len(sizes := sorted({part.profiles.shape[1] for part in parts})) > 1:
            raise InputError(f"some profiles have {sizes[0]} bins, and others {sizes[-1]}")
        names = [name for name in parts[0]._arrays() if all(getattr(part, name) is not None for part in parts)]
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return FrameSet(**arrays, bin_m=_one_size(np.array([part.bin_m for part in parts], np.float64)))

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

    def tracks_apart(self) -> "FrameSet":
        """With each label before its track's id. Sets made from several files often number each class's from 0."""
        return self if self.tracks is None else replace(self, tracks=self.truth + "/" + self.tracks)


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
    if "bin_m" in found and found["bin_m"].size == 1:
        found["bin_m"] = found["bin_m"].repeat(frames)
    for role, array in found.items():
        width = 2 if role == "positions" else 1
        if array.size != width * frames or (width == 2 and array.shape[-1] != 2):
            raise InputError(f"{role} is shaped {array.shape}, and the profiles are {frames} rows, one a frame")
        if role not in ("labels", "tracks") and array.dtype.kind not in "iuf" + "M" * (role == "times"):
            raise InputError(f"{role} must be numbers, and they are {array.dtype}")
    if ("latitude" in found) != ("longitude" in found):
        raise InputError("give both latitude and longitude, or neither")
    if "latitude" in found:
        found["positions"] = np.stack([found["latitude"].ravel(), found["longitude"].ravel()], 1)
    return FrameSet(
        profiles,
        labels=_names(found["labels"], "label") if "labels" in found else None,
        tracks=_names(found["tracks"], "track") if "tracks" in found else None,
        times=_seconds(found["times"].ravel()) if "times" in found else None,
        positions=_positions(found["positions"]) if "positions" in found else None,
        aspects=_aspects(found["aspects"].ravel()) if "aspects" in found else None,
        bin_m=_one_size(found["bin_m"].ravel()) if "bin_m" in found else None,
    )


def _names(array: NDArray[Any], what: str) -> NDArray[np.str_]:
    values = array.ravel().tolist()
    names = [plain_name(v.decode(errors="replace") if isinstance(v, bytes) else str(v)) for v in values]
    for frame, name in enumerate(names):
        if name in ("", "nan", "[]"):
            raise InputError(f"frame {frame} has no {what}")
    return np.array(names)


def plain_name(name: str) -> str:
    """A label or a track's id. MATLAB and pandas write track 7 as 7.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", name.strip())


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
        raise InputError(f"frame {bad[0]} is at {positions[bad[0]]}, which is not a latitude and longitude in degrees")
    return positions


def _aspects(degrees: NDArray[Any]) -> NDArray[np.float64]:
    bad = np.flatnonzero(np.abs(degrees) > 360)
    if len(bad):
        raise InputError(f"frame {bad[0]} has the aspect {degrees[bad[0]]}; give degrees from −360 to 360")
    return degrees.astype(np.float64)


def _one_size(sizes_m: NDArray[Any]) -> float | None:
    """The bin size on which all agree that state one."""
    stated = sizes_m[~np.isnan(sizes_m)].astype(np.float64)
    if not len(stated):
        return None
    if not 0 < stated.min() <= stated.max() < (1 + SAME_BIN) * stated.min():
        raise InputError(f"bin_m goes from {stated.min():g} to {stated.max():g}, and must be one size above 0")
    return float(stated[0])
