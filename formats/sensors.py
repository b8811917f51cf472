"""The sensors file: what the user knows of each recorder. All of it is optional."""

from collections.abc import Mapping
from datetime import date, datetime
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from wakeline.formats.times import format_pattern, parse_time, time_zone
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import read_tables
from wakeline.pipeline.node import Settings

ANY = "*"
# A clock that gains or loses more than this share of the deployment is a slip of the keyboard.
_WORST_CLOCK = 0.01


def _seconds(value: object) -> object:
    try:
        return parse_time(str(value)) if isinstance(value, str | date | datetime) else value
    except InputError as error:
        raise ValueError(str(error)) from None


def one_or_more(value: object) -> object:
    """A single value, where a setting takes a list, is a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Time = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
# A clock that lost its battery may have begun again at 1970.
ClockError = Annotated[float, Field(ge=-4e9, le=4e9)]
Position = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
# Hydrophone recorders clip between about 120 and 220 dB. A negative figure is a sensitivity, typed in the wrong place.
FullScale = Annotated[tuple[Annotated[float, Field(ge=60, le=300)], ...], BeforeValidator(one_or_more)]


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
    reach_m: float | None = Field(None, gt=0)
    """How far off it hears a vessel."""
    full_scale_db: FullScale | None = None
    """The level, in dB re 1 µPa, of a sample at full scale: one figure, or one for each of the recorder's channels."""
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
        return self

    def check(self) -> None:
        """Raise `ValueError` where a zone or a format cannot be read, or the times do not fit together."""
        try:
            time_zone(self.timezone)
            format_pattern(self.time_format or "%s")
        except InputError as error:
            raise ValueError(str(error)) from None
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
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(
                f'{path}: {name} needs a recorder\'s name above it, such as ["67416073"], or ["*"] for all'
            )
    sensors = {}
    for name, table in tables.items():
        try:
            sensors[name] = Sensor.model_validate(tables.get(ANY, {}) | table)
        except ValidationError as error:
            raise InputError(f"{path}: [{name}] {_explain(error, name)}") from None
    return sensors


def gather_sensors(given: Path | Mapping[str, Sensor] | None, **for_all: object) -> dict[str, Sensor]:
    """A sensors file or its tables, where settings that are `for_all`, and not None, fill in what those leave out."""
    sensors = read_sensors(given) if isinstance(given, Path) else dict(given or {})
    if not (for_all := {key: value for key, value in for_all.items() if value is not None}):
        return sensors
    tables = {name: sensor.model_dump(exclude_none=True) for name, sensor in sensors.items()}
    tables.setdefault(ANY, {})
    try:
        return {name: Sensor.model_validate(for_all | table) for name, table in tables.items()}
    except ValidationError as error:
        raise InputError(_explain(error, ANY)) from None


def find_sensor(sensors: Mapping[str, Sensor], name: str) -> Sensor | None:
    """The entry for a recorder by its name, in any letter case, or else the one for all."""
    folded = name.casefold()
    return sensors.get(name) or next((it for key, it in sensors.items() if key.casefold() == folded), sensors.get(ANY))


def claimed_by(sensors: Mapping[str, Sensor], path: str) -> str | None:
    """The first recorder whose `files` pattern fits this path."""
    for name, sensor in sensors.items():
        if (
            sensor.files
            and name != ANY
            and fnmatchcase(f"/{path}".casefold(), f"*/{sensor.files.lstrip('/')}".casefold())
        ):
            return name
    return None


def _explain(error: ValidationError, name: str) -> str:
    first = error.errors()[0]
    key = str(first["loc"][0]) if first["loc"] else ""
    if first["type"] != "extra_forbidden":
        return f"{key}{': ' * bool(key)}{first['msg'].removeprefix('Value error, ').removeprefix('Input ')}"
    if isinstance(first["input"], dict):
        return f'holds a table, {key}: put a name with a dot in quotes, as in ["{name}.{key}"]'
    near = get_close_matches(key.lower(), Sensor.model_fields, 1) or Sensor.model_fields
    return f"{key} is not a setting: use {', '.join(near)}"
