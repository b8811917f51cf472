"""What the JSON interface may be asked: query strings, and the body of a review."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from starlette.exceptions import HTTPException

from wakeline.formats.times import parse_time
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.nodes.store import Filter
from wakeline.nodes.store.reader import SORTS
from wakeline.nodes.store.reviews import VERDICTS
from wakeline.nodes.store.rows import AisStatus
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.settings import validate

LARGEST_PAGE = 1000
# The shaft rates that `blades train` takes as labels.
SLOWEST_HZ, FASTEST_HZ = 0.68, 60
# The end of the year 9999, past which no date can be written.
LAST_TIME = 253_402_300_000


def _seconds(text: Any) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            return parse_time(text)
        except InputError as error:
            raise ValueError(error) from None


Time = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=LAST_TIME)]
Count = Annotated[int, Field(ge=0, lt=1 << 31)]
Text = Annotated[str, Field(max_length=4096)]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Page(Asked):
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)
    offset: Count = 0


class LiveQuery(Page):
    limit: int = Field(4, ge=0, le=16)
    after: Text | None = None


class RecordQuery(Page):
    since: Time = 0
    until: Time = LAST_TIME


class Choice(Page):
    """The fields of the store's `Filter`."""

    sensor: Text | None = None
    channel: Count | None = None
    clock: bool | None = None
    since: Time | None = None
    until: Time | None = None
    state: Literal["open", "ended"] | None = None
    blades: Count | None = None
    ais: AisStatus | None = None
    review: Literal[(*VERDICTS, "none", "any", "standing")] | None = None  # type: ignore[valid-type]
    text: Text | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since is not None and self.until is not None and self.until <= self.since:
            raise ValueError("the end of the period must come after its start")
        return self

    def where(self) -> Filter:
        return Filter(**self.model_dump(include=Choice.model_fields.keys() - Page.model_fields.keys()))


class PassageQuery(Choice):
    sort: Literal[SORTS] = "time"  # type: ignore[valid-type]
    descending: bool = True


class TimelineQuery(Choice):
    limit: int = Field(8, ge=1, le=100)


class Review(Asked):
    model_config = ConfigDict(str_strip_whitespace=True)

    verdict: Literal[VERDICTS]  # type: ignore[valid-type]
    shaft_hz: float | None = Field(None, ge=SLOWEST_HZ, le=FASTEST_HZ)
    blades: int | None = Field(None, ge=min(BLADE_COUNTS), le=max(BLADE_COUNTS))
    vessel: str | None = Field(None, max_length=200)
    note: str | None = Field(None, max_length=2000)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        propeller = self.shaft_hz is not None or self.blades is not None
        if self.verdict == "corrected" and not propeller:
            raise ValueError("a correction needs a shaft rate, a blade count or both")
        if self.verdict != "corrected" and propeller:
            raise ValueError("only a correction takes a shaft rate or a blade count")
        if self.verdict == "named" and not self.vessel:
            raise ValueError("give the vessel's name")
        return self


Model = TypeVar("Model", bound=Asked)


def read(model: type[Model], values: Mapping[str, Any], place: str = "query") -> Model:
    """`values` as a `model`, or the answer 400. An empty value is one that was not given."""
    try:
        return validate(model, {key: value for key, value in values.items() if value != ""}, place, Path())
    except InputError as error:
        raise HTTPException(400, str(error)) from None
