"""The sensors file: what the user knows of each recorder. All of it is optional."""

from collections.abc import Mapping
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wakeline.formats.calibration import FULL_SCALE_DB, Curve, CurveSetting
from wakeline.formats.geometry import Elements
from wakeline.formats.times import format_pattern, parse_time, time_zone
from wakeline.formats.validators import as_value_error
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.graph import read_tables
from wakeline.pipeline.node import Settings
from wakeline.pipeline.settings import validate

ANY = "*"
# A clock that gains or loses more than this share of the deployment is a typing error.
_WORST_CLOCK = 0.01
_CALIBRATIONS = {"calibration", "full_scale_db"}


def _seconds(value: object) -> object:
    with as_value_error():
        return parse_time(str(value)) if isinstance(value, str | date | datetime) else value


def _full_scale(level_db: float) -> float:
    """A negative figure is a sensitivity, typed in the wrong place."""
    low, high = FULL_SCALE_DB
    if level_db and not low <= level_db <= high:
        raise ValueError(f"should be from {low} to {high}, or 0 for samples in µPa, not {level_db:g}")
    return level_db


def one_or_more(value: object) -> object:
    """A single value, where a setting takes a list, is a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Time = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
# A clock that lost its battery may have begun again at 1970.
ClockError = Annotated[float, Field(ge=-4e9, le=4e9)]
Position = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
FullScale = Annotated[tuple[Annotated[float, AfterValidator(_full_scale)], ...], BeforeValidator(one_or_more)]


class Sensor(Settings):
    """One recorder."""

    files: str | None = None
    """A pattern, such as `north/*.wav`, for the end of its files' paths. Needed only where their names do not tell."""
    channels: (
        Annotated[
            tuple[Annotated[int, Field(ge=0)], ...],
            BeforeValidator(one_or_more),
            AfterValidator(lambda channels: tuple(sorted(set(channels)))),
            Field(min_length=1),
        ]
        | None
    ) = None
    """The channels to use, from 0."""
    position: Position | None = None
    """Latitude and longitude in degrees."""
    reach_m: float | None = Field(default=None, gt=0)
    """How far off it hears a vessel."""
    full_scale_db: FullScale | None = None
    """The level, in dB re 1 µPa, of a sample at full scale: one figure, or one for each of the recorder's channels.
    0 where the samples are in µPa already."""
    calibration: CurveSetting = None
    """Instead of `full_scale_db`, a table of sensitivity against frequency: a column a channel, or one for all."""
    full_scale_v: float | None = Field(default=None, gt=0)
    """The peak volts of a sample at full scale, which a `calibration` in dB re 1 V/µPa needs."""
    gain_db: float | None = Field(default=None, ge=-60, le=120)
    """The gain between the hydrophone and the recorder, for such a calibration."""
    depth_m: float | None = Field(default=None, gt=0, le=11_000)
    """The hydrophone's depth, for ships' source levels."""
    elements_m: Elements | None = None
    """East, north and up of each channel's hydrophone, in metres. It makes the recorder an array."""
    heading_deg: float | None = Field(default=None, ge=-360, le=360)
    """The true bearing of the second axis of `elements_m`, where that is not north."""
    sound_speed_m_s: float | None = Field(default=None, ge=1300, le=1700)
    """At the array. By default 1,500."""
    reference_channel: int | None = Field(default=None, ge=0)
    """The array's hydrophone whose levels and tones are reported. By default the first."""
    range_sd_m: float | None = Field(default=None, gt=0)
    """For a radar or a lidar: the standard deviation of a plot's range, with the vessel's own extent."""
    bearing_sd_deg: float | None = Field(default=None, gt=0, le=45)
    """The standard deviation of a bearing, for a radar, lidar, camera or array."""
    deployed: Time | None = None
    """When it entered the water, in true UTC. Earlier sound is left out."""
    recovered: Time | None = None
    """When it left the water. Later sound is left out."""
    clock_error_s: tuple[ClockError, ClockError] | None = None
    """How far its clock was ahead of UTC when deployed and when recovered."""
    timezone: str | None = None
    """The zone of the times in its files' names."""
    time_format: str | None = None
    """How its files' names give the time, as for `strptime`."""

    @model_validator(mode="after")
    def _checked(self) -> Self:
        self.check()
        if self.calibration and self.full_scale_db:
            raise ValueError("give either calibration or full_scale_db")
        per_volt = isinstance(self.calibration, Curve) and self.calibration.per_volt
        if per_volt and not self.full_scale_v:
            raise ValueError("its calibration is in dB re 1 V/µPa, so it needs full_scale_v")
        if self.gain_db and not per_volt and (self.calibration or self.full_scale_db):
            raise ValueError("a level of full scale already includes the gain: correct that level, and remove gain_db")
        return self

    def full_scale(self, channel: int, hz: NDArray[np.float64]) -> NDArray[np.float64] | None:
        """The level of full scale in dB re 1 µPa at each frequency, NaN beyond a curve. None with no calibration."""
        if isinstance(self.calibration, Curve):
            return self.calibration.full_scale_db(channel, hz, self.full_scale_v, self.gain_db or 0.0)
        scales = self.full_scale_db
        if not scales or 1 < len(scales) <= channel:
            return None
        return np.full(len(hz), scales[min(channel, len(scales) - 1)])

    def check(self) -> None:
        """Raise `ValueError` where a zone or a format cannot be read, or the times do not fit together."""
        with as_value_error():
            time_zone(self.timezone)
            format_pattern(self.time_format or "%s")
        drift_s = self.clock_error_s[1] - self.clock_error_s[0] if self.clock_error_s else 0
        if self.deployed is None or self.recovered is None:
            if drift_s:
                raise ValueError("a clock error that changes needs both deployed and recovered")
        elif self.recovered <= self.deployed:
            raise ValueError("recovered is not after deployed")
        elif abs(drift_s) > _WORST_CLOCK * (self.recovered - self.deployed):
            raise ValueError(f"clock_error_s changes by {drift_s:g} s, which is more than any clock drifts")

    @property
    def pace(self) -> float:
        """True seconds in one second of the recorder's clock."""
        if self.clock_error_s is None or self.deployed is None or self.recovered is None:
            return 1.0
        return 1 / (1 + (self.clock_error_s[1] - self.clock_error_s[0]) / (self.recovered - self.deployed))

    def true_time(self, time: float) -> float:
        """UTC when the recorder's clock showed `time`."""
        if self.clock_error_s is None:
            return time
        start = self.deployed or 0.0
        return start + (time - self.clock_error_s[0] - start) * self.pace


def read_sensors(path: Path) -> dict[str, Sensor]:
    """A TOML table for each recorder, under its name. The table `"*"` gives what the others leave out."""
    tables = read_tables(path)
    with naming(path):
        for name, table in tables.items():
            if not isinstance(table, dict):
                raise InputError(f'{name} needs a recorder\'s name above it, such as ["67416073"], or ["*"] for all')
            for key, value in table.items():
                if isinstance(value, dict) and key not in Sensor.model_fields:
                    raise InputError(f'[{name}] holds a table: put a name with a dot in quotes, as in ["{name}.{key}"]')
        for_all = tables.get(ANY, {})
        return {name: validate(Sensor, _over(for_all, table), name, path.parent) for name, table in tables.items()}


def _over(defaults: Mapping[str, object], table: Mapping[str, object]) -> dict[str, object]:
    """`table`, filled in from `defaults`. A recorder's own calibration stands, in whichever form."""
    replaced = _CALIBRATIONS if _CALIBRATIONS & table.keys() else set()
    if "full_scale_db" in table:
        replaced = replaced | {"gain_db"}
    return {key: value for key, value in defaults.items() if key not in replaced} | dict(table)


def gather_sensors(given: Path | Mapping[str, Sensor] | None, **for_all: object) -> dict[str, Sensor]:
    """The sensors of a file or a mapping. Each option `for_all` that is not None fills in what they leave out."""
    sensors = read_sensors(given) if isinstance(given, Path) else dict(given or {})
    if not (for_all := {key: value for key, value in for_all.items() if value is not None}):
        return sensors
    tables = {name: sensor.model_dump(exclude_none=True) for name, sensor in sensors.items()}
    tables.setdefault(ANY, {})
    return {name: validate(Sensor, _over(for_all, table), folder=Path.cwd()) for name, table in tables.items()}


def find_sensor(sensors: Mapping[str, Sensor], name: str) -> Sensor | None:
    """The entry for a recorder by its name, in any letter case, or else the one for all."""
    folded = name.casefold()
    return sensors.get(name) or next((it for key, it in sensors.items() if key.casefold() == folded), sensors.get(ANY))


def claimed_by(sensors: Mapping[str, Sensor], path: str) -> str | None:
    """The first recorder whose `files` pattern fits this path."""
    for name, sensor in sensors.items():
        pattern = (sensor.files or "").replace("\\", "/").lstrip("/")
        if pattern and name != ANY and fnmatchcase(f"/{path}".casefold(), f"*/{pattern}".casefold()):
            return name
    return None
