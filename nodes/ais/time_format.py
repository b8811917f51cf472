"""The setting for how a log writes its dates."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator


def _compiles(time_format: str) -> str:
    try:
        with suppress(ValueError):  # the format is valid, and only does not match the empty text
            datetime.strptime("", time_format)
    except re.error:
        raise ValueError("the AIS logs' time format has a field twice: %m is the month, %M the minute") from None
    return time_format


TimeFormat = Annotated[str, AfterValidator(_compiles)]
"""A pattern for `strptime`."""
