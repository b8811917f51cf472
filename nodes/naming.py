"""Gives an error the place that the code which raised it did not know."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakeline.pipeline.errors import InputError


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place` before the text of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
