"""When and where a chip was taken: from `NAME.json` beside it, or from its name."""

from datetime import tzinfo
from pathlib import Path

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from wakeline.formats.times import parse_time, time_in_name
from wakeline.nodes.imagery.files import read_bytes
from wakeline.nodes.messages.imagery import ChipFile
from wakeline.pipeline.errors import InputError, naming


class Sidecar(BaseModel):
    """The fields that are read, in any letter case. Any other is passed over."""

    model_config = ConfigDict(
        coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False, defer_build=True
    )

    time: str | None = None
    latitude: float | None = Field(default=None, ge=-90, le=90, validation_alias=AliasChoices("latitude", "lat"))
    longitude: float | None = Field(default=None, ge=-180, le=180, validation_alias=AliasChoices("longitude", "lon"))
    track: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, fields: object) -> object:
        return {name.casefold(): value for name, value in fields.items()} if isinstance(fields, dict) else fields


def sidecar_paths(chip: Path | str) -> list[Path]:
    """Where the sidecar of a chip may be."""
    return [Path(chip).with_suffix(suffix) for suffix in (".json", ".JSON")]


def label_chip(path: Path, folder: Path, sensor: str, zone: tzinfo) -> ChipFile:
    """The message for the chip at `path`, still without its content. A chip with no time has no clock."""
    place, facts = next(filter(Path.exists, sidecar_paths(path)), None), Sidecar()
    if place:
        try:
            facts = Sidecar.model_validate_json(read_bytes(place).decode("utf-8-sig", "replace"))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(first["msg"], place=place, key=map(str, first["loc"])) from error
    if (facts.latitude is None) != (facts.longitude is None):
        raise InputError("give both latitude and longitude, or neither", place=place)
    with naming(place if place and facts.time else path):
        stamp = None if facts.time else time_in_name(path.stem, zone=zone)
        time = parse_time(facts.time, zone) if facts.time else stamp.time if stamp else None
    return ChipFile(
        time=time or 0.0,
        sensor=sensor,
        file=str(path),
        content=b"",
        track=facts.track or path.relative_to(folder).as_posix(),
        clock=time is not None,
        position=None if facts.latitude is None or facts.longitude is None else (facts.latitude, facts.longitude),
    )
