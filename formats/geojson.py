"""GeoJSON (RFC 7946): trails out, and areas in. Its points have the longitude first."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.sheets import write_file
from wakeline.pipeline.errors import InputError

# A harbour's coastline has a few megabytes.
LARGEST_BYTES = 50 << 20


def feature(trail: Sequence[Sequence[float]], properties: Mapping[str, Any]) -> dict[str, Any]:
    """A trail of latitudes and longitudes as a line, which is cut at the date line, or as a point."""
    lines = [[[trail[0][1], trail[0][0]]]]
    for (north, east), (next_north, next_east) in pairwise(trail):
        if abs(next_east - east) > 180:
            edge = 180.0 if east > 0 else -180.0
            share = (edge - east) / ((next_east + 2 * edge - east) or 1)
            crossing = round(north + share * (next_north - north), 7)
            lines[-1].append([edge, crossing])
            lines.append([[-edge, crossing]])
        lines[-1].append([next_east, next_north])
    if len(lines) > 1:
        geometry: dict[str, Any] = {"type": "MultiLineString", "coordinates": lines}
    elif len(trail) > 1:
        geometry = {"type": "LineString", "coordinates": lines[0]}
    else:
        geometry = {"type": "Point", "coordinates": lines[0][0]}
    return {"type": "Feature", "geometry": geometry, "properties": dict(properties)}


def write_features(path: Path, features: Iterable[Mapping[str, Any]]) -> None:
    """Replace `path` by a collection of them."""
    write_file(path, [json.dumps({"type": "FeatureCollection", "features": list(features)}, allow_nan=False).encode()])


def read_geojson(path: Path) -> dict[str, Any]:
    """The object in a file."""
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"it is over {LARGEST_BYTES >> 20} MB: cut it to the harbour, or simplify it", place=path)
    try:
        found = json.loads(path.read_bytes(), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not GeoJSON: {error}", place=path) from None
    if not isinstance(found, dict) or "type" not in found:
        raise InputError("this is not GeoJSON: it has no `type`", place=path)
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number


class Area:
    """All the polygons of a GeoJSON file, less their holes."""

    def __init__(self, path: Path) -> None:
        try:
            self._polygons = [[_ring(ring) for ring in rings] for rings in _polygons(read_geojson(path))]
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            cause = "its polygons should be rings of longitudes and latitudes in degrees (WGS 84)"
            raise InputError(cause, place=path) from None
        if not any(self._polygons):
            raise InputError("it has no Polygon or MultiPolygon", place=path)

    def holds(self, latitude: float, longitude: float) -> bool:
        """Whether a point is inside, so that a line from it to the east has an odd number of crossings."""
        return any(
            sum(_crossings(ring, latitude, longitude + turn) for ring in rings) % 2
            for rings in self._polygons
            for turn in (0, 360, -360)  # map editors let a polygon run on past the date line
        )


def _polygons(item: Any) -> Iterator[Any]:
    kind = item["type"] if item else None
    if kind in ("FeatureCollection", "GeometryCollection", "Feature"):
        for part in item.get("features") or item.get("geometries") or [item.get("geometry")]:
            yield from _polygons(part)
    elif kind in ("Polygon", "MultiPolygon"):
        yield from [item["coordinates"]] if kind == "Polygon" else item["coordinates"]


def _ring(points: Any) -> NDArray[np.float64]:
    """(points, 2), without any heights."""
    ring = np.array([(longitude, latitude) for longitude, latitude, *_ in points], np.float64)
    if len(ring) < 3 or not (np.abs(ring) <= (540, 90)).all():
        raise ValueError
    return ring


def _crossings(ring: NDArray[np.float64], latitude: float, longitude: float) -> int:
    start, end = ring, np.roll(ring, 1, axis=0)
    spans = (start[:, 1] > latitude) != (end[:, 1] > latitude)
    start, end = start[spans], end[spans]
    share = (latitude - start[:, 1]) / (end[:, 1] - start[:, 1])
    return int((start[:, 0] + share * (end[:, 0] - start[:, 0]) > longitude).sum())
