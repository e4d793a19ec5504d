"""The two spellings of a time in an event, as epoch milliseconds. These run for every record."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from tracker.model.times import EARLIEST_MS, LATEST_MS

ZoneOf = Callable[[str], tzinfo]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = datetime(1970, 1, 1)
_NO_OFFSET = timedelta(0)
_parse = datetime.fromisoformat


def read_time(text: str | None, field: str, pipeline: str, zone_of: ZoneOf) -> int:
    """ISO 8601, in the pipeline's timezone unless it has an offset."""
    try:
        moment = _parse(text or "")
    except ValueError:
        if not text:
            raise ValueError(f"{field.removesuffix('_at')}_ms or {field} is required") from None
        raise ValueError(f"{field} {text[:40]!r} is not an ISO 8601 time") from None
    if moment.tzinfo is None:
        since = moment - _LOCAL_EPOCH - (zone_of(pipeline).utcoffset(moment) or _NO_OFFSET)
    else:
        since = moment - _EPOCH
    instant = since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000
    if EARLIEST_MS <= instant <= LATEST_MS:
        return instant
    raise ValueError(f"{field} {str(text)[:40]!r} is not between the years 1973 and 5138")


def read_ms(ms: float, field: str) -> int:
    if EARLIEST_MS <= ms <= LATEST_MS:
        return int(ms)
    for factor, unit in ((1e3, "seconds"), (1e-3, "microseconds"), (1e-6, "nanoseconds")):
        if EARLIEST_MS <= ms * factor <= LATEST_MS:
            raise ValueError(f"{field} {ms} looks like epoch {unit}, not milliseconds")
    raise ValueError(f"{field} {ms} is not a time in epoch milliseconds")
