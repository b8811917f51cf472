"""What the JSON interface may be asked: query strings, and the body of a review."""

from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from starlette.exceptions import HTTPException
from starlette.requests import Request

from wakeline.formats.times import parse_time, time_zone
from wakeline.formats.validators import ZoneName, as_value_error
from wakeline.nodes.messages.acoustic import BLADE_COUNTS, Cue
from wakeline.nodes.store import Fields, Filter
from wakeline.nodes.store.reader import SORTS
from wakeline.nodes.store.reviews import VERDICTS
from wakeline.nodes.store.rows import AisStatus
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.settings import validate

LARGEST_PAGE = 1000
# The shaft rates that `blades train` takes as labels.
SLOWEST_HZ, FASTEST_HZ = 0.68, 60
# Near the end of the year 9999, past which no date can be written.
LAST_TIME = 253_402_300_000


def _seconds(text: Any, known: ValidationInfo) -> float:
    try:
        return float(text)
    except ValueError:
        with as_value_error():
            return parse_time(text, time_zone(known.data.get("timezone")))


Time = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=LAST_TIME)]
Count = Annotated[int, Field(ge=0, lt=1 << 31)]
Text = Annotated[str, Field(max_length=4096)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PageQuery(Query):
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)
    offset: Count = 0


class LiveQuery(PageQuery):
    limit: int = Field(4, ge=0, le=16)
    after: Text | None = None


class RecordQuery(PageQuery):
    since: Time = 0
    until: Time = LAST_TIME


class FilterQuery(PageQuery):
    """The fields of the store's `Filter`, and the zone of times that name none."""

    timezone: ZoneName | None = None
    sensor: Text | None = None
    channel: Count | None = None
    clock: bool | None = None
    since: Time | None = None
    until: Time | None = None
    state: Literal["open", "ended"] | None = None
    blades: Count | None = None
    cue: Cue | None = None
    ais: AisStatus | None = None
    review: Literal[(*VERDICTS, "none", "any", "standing")] | None = None  # type: ignore[valid-type]
    text: Text | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since is not None and self.until is not None and self.until <= self.since:
            raise ValueError("the end of the period must come after its start")
        return self

    def where(self) -> Filter:
        names = FilterQuery.model_fields.keys() - PageQuery.model_fields.keys() - {"timezone"}
        return Filter(**self.model_dump(include=names))

    @property
    def zone(self) -> tzinfo:
        return time_zone(self.timezone)


class PassageQuery(FilterQuery):
    sort: Literal[SORTS] = "time"  # type: ignore[valid-type]
    descending: bool = True


class TimelineQuery(FilterQuery):
    limit: int = Field(8, ge=1, le=100)


class SoundscapeQuery(FilterQuery):
    calibrated: bool | None = None


class ReviewRemoval(Query):
    replaces: float | None = None
    """The `time` of the review that the sender saw, or 0 for none."""


class Review(ReviewRemoval):
    model_config = ConfigDict(str_strip_whitespace=True)

    verdict: Literal[(*VERDICTS, "vessel")]  # type: ignore[valid-type]
    """`vessel` keeps just the values given: as `confirmed` where they are the machine's, and else as `corrected`."""
    shaft_hz: float | None = Field(None, ge=SLOWEST_HZ, le=FASTEST_HZ)
    blades: int | None = Field(None, ge=min(BLADE_COUNTS), le=max(BLADE_COUNTS))
    vessel: str | None = Field(None, max_length=200)
    note: str | None = Field(None, max_length=2000)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        propeller = self.shaft_hz is not None or self.blades is not None
        if self.verdict == "corrected" and not propeller:
            raise ValueError("a correction needs a shaft rate, a blade count or both")
        if self.verdict not in ("corrected", "vessel") and propeller:
            raise ValueError("only a correction takes a shaft rate or a blade count")
        if self.verdict == "named" and not self.vessel:
            raise ValueError("give the vessel's name")
        if self.verdict == "noted" and not self.note:
            raise ValueError("give the note")
        return self

    def of(self, passage: Fields) -> Fields:
        """The arguments of `Store.review`."""
        verdict, propeller = self.verdict, {"shaft_hz": self.shaft_hz, "blades": self.blades}
        if verdict == "confirmed":
            # What was confirmed is written down, since a passage under way may yet be read another way.
            propeller = {name: passage[name] for name in propeller}
        elif verdict == "vessel":
            agrees = all(value in (None, passage[name]) for name, value in propeller.items())
            verdict = "confirmed" if agrees else "corrected"
        words = {"vessel": self.vessel or None, "note": self.note or None}
        return {"verdict": verdict, **propeller, **words, "replaces": self.replaces}


Model = TypeVar("Model", bound=Query)


def read(model: type[Model], values: Mapping[str, Any], place: str = "query") -> Model:
    """`values` as a `model`, or the answer 400. An empty value is one that was not given."""
    try:
        return validate(model, {key: value for key, value in values.items() if value != ""}, place, Path())
    except InputError as error:
        raise HTTPException(400, str(error)) from None


async def limited_body(request: Request, most_bytes: int) -> bytes:
    """A request's body, or the answer 413 as soon as it is too long."""
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise HTTPException(413, f"a request holds at most {most_bytes >> 10} KiB")
    return body
