"""A table of plots, as scans in order of time."""

import re
from array import array
from datetime import tzinfo
from pathlib import Path

import numpy as np

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.formats.tables import Row, Table, open_table
from wakeline.nodes.messages.tracks import Scan
from wakeline.pipeline.errors import InputError

TIME, BEARING, RANGE = ("time", "timestamp"), ("bearing_deg", "bearing"), ("range_m", "distance_m")
LATITUDE, LONGITUDE = ("sensor_latitude", "sensor_lat"), ("sensor_longitude", "sensor_lon")
_LIKE_RANGE = re.compile("range|dist|rng", re.IGNORECASE)
# Past the horizon of any radar for ships.
FARTHEST_M = 500_000


class PlotTable:
    """A scan is the rows of one sensor and time. A sensor with no position in the table has it in `sensors`."""

    def __init__(self, path: Path, sensors: dict[str, Sensor], zone: tzinfo) -> None:
        self._sensors = sensors
        spellings: dict[str, str] = {}
        names: dict[str, int] = {}
        values = array("d")
        with open_table(path, TIME, BEARING) as table:
            time, bearing = table.column(TIME), table.column(BEARING)
            sensor, distance, *place = map(table.find, ("sensor", RANGE, LATITUDE, LONGITUDE))
            if distance is None and any(map(_LIKE_RANGE.search, table.names)):
                table.column(RANGE)  # This raises: the unit of that column is not known.
            for row in table:
                name = "radar" if sensor is None else table.text(row, sensor)
                name = spellings.setdefault(name.casefold(), name)
                values.extend((table.seconds(row, time, zone), names.setdefault(name, len(names))))
                values.extend((*self._origin(table, row, name, place), *_plot(table, row, bearing, distance)))
        if not values:
            raise InputError("the table has no rows", place=path)
        self._names, rows = list(names), np.reshape(values, (-1, 6))
        by_name = np.argsort(np.argsort(self._names))[rows[:, 1].astype(int)]
        self._rows = rows = rows[np.lexsort((by_name, rows[:, 0]))]
        self._firsts = [0, *(np.flatnonzero(np.diff(rows[:, :2], axis=0).any(axis=1)) + 1).tolist(), len(rows)]

    def __len__(self) -> int:
        return len(self._firsts) - 1

    def __getitem__(self, number: int) -> Scan:
        rows = self._rows[self._firsts[number] : self._firsts[number + 1]]
        time, sensor, latitude, longitude = rows[0, :4].tolist()
        bearings_deg, ranges_m = rows[~np.isnan(rows[:, 4]), 4:].T.copy()
        name = self._names[int(sensor)]
        return Scan(
            time=time, sensor=name, position=(latitude, longitude), bearings_deg=bearings_deg, ranges_m=ranges_m
        )

    def _origin(self, table: Table, row: Row, name: str, columns: list[int | None]) -> tuple[float, float]:
        latitude, longitude = (np.nan if at is None else table.number(row, at, missing=True) for at in columns)
        if abs(latitude) <= 90 and abs(longitude) <= 360:
            return latitude, longitude
        if np.isnan(latitude) != np.isnan(longitude):
            raise table.error(row, None, "give both the sensor's latitude and its longitude, or neither")
        if not np.isnan(latitude):
            raise table.error(row, None, f"{latitude:g}, {longitude:g} is not a latitude and longitude")
        if (sensor := find_sensor(self._sensors, name)) and sensor.position:
            return sensor.position
        raise table.error(
            row, None, f"{name} has no position: give {LATITUDE[0]} and {LONGITUDE[0]}, or a sensors file"
        )


def _plot(table: Table, row: Row, bearing: int, distance: int | None) -> tuple[float, float]:
    range_m = np.nan if distance is None else table.number(row, distance, missing=True)
    bearing_deg = table.number(row, bearing, missing=bool(np.isnan(range_m)))
    if abs(bearing_deg) > 360:
        raise table.error(row, bearing, f"{bearing_deg:g} is not a bearing in degrees")
    if range_m < 0 or range_m > FARTHEST_M:
        raise table.error(row, distance, f"{range_m:g} is not a range in metres, from 0 to {FARTHEST_M:,}")
    return bearing_deg, range_m
