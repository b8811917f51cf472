"""What the validators of settings share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator

from wakeline.formats.times import time_zone
from wakeline.pipeline.errors import InputError


@contextmanager
def as_value_error() -> Iterator[None]:
    """Raise any `InputError` as a `ValueError`, to which pydantic adds the name of the setting."""
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from None


def _known_zone(name: str) -> str:
    with as_value_error():
        time_zone(name)
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]
"""A name or an offset that `time_zone` takes."""
