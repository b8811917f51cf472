"""Times as the clocks of a zone show them."""

from datetime import datetime, timedelta, tzinfo

from wakeline.formats.times import from_seconds

# The last day of the year 9999 that every zone can write.
LAST_DAY = 253_402_128_000


def local_time(time: float, zone: tzinfo) -> datetime:
    """Seconds since 1970 as a date and time in `zone`."""
    return from_seconds(min(time, LAST_DAY)).astimezone(zone)


def utc_offset_s(time: float, zone: tzinfo) -> float:
    """How far the clocks of `zone` are ahead of UTC at `time`."""
    return (local_time(time, zone).utcoffset() or timedelta()).total_seconds()


def written(moment: datetime, style: str) -> str:
    """`strftime`, with `%-d` for the day without its zero, which Windows lacks."""
    return moment.strftime(style.replace("%-d", str(moment.day)))
