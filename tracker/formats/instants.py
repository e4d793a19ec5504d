"""The two spellings of a time in an event, as epoch milliseconds. These run for every record."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import repeat
from operator import sub
from typing import Protocol

from tracker.model.times import EARLIEST_MS, HOUR, LATEST_MS, to_datetime, to_ms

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


def read_times(texts: Sequence[str]) -> list[int]:
    """`read_time` for many at once. It takes only those with an offset, and does not say which is wrong."""
    try:
        instants = [
            since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000
            for since in map(sub, map(_parse, texts), repeat(_EPOCH))
        ]
    except TypeError:
        raise ValueError("a time has no offset") from None
    if instants and not EARLIEST_MS <= min(instants) <= max(instants) <= LATEST_MS:
        raise ValueError("a time is out of range")
    return instants


class NamesPartition(Protocol):
    pipeline: str
    partition_start: str | None
    partition_hour: str | None
    partition_date: str | None


def read_partition(record: NamesPartition, zone_of: ZoneOf) -> tuple[int, int | None]:
    """Its start, and its end if the field implies one."""
    if text := record.partition_start:
        return _partition(text, "partition_start", UTC if text[-1] == "Z" else zone_of(record.pipeline))
    if text := record.partition_hour:
        return _partition(text, "partition_hour", UTC if text[-1] == "Z" else zone_of(record.pipeline))
    return _partition(record.partition_date, "partition_date", zone_of(record.pipeline))


@lru_cache(maxsize=4096)
def _partition(text: str | None, field: str, zone: tzinfo) -> tuple[int, int | None]:
    """Cached, because every pipeline names the same hours and days."""
    start = read_time(text, field, "", lambda _: zone)
    if field == "partition_date":
        return start, to_ms(to_datetime(start, zone) + timedelta(days=1))
    return start, start + HOUR if field == "partition_hour" else None


def read_ms(ms: float, field: str) -> int:
    if EARLIEST_MS <= ms <= LATEST_MS:
        return int(ms)
    for factor, unit in ((1e3, "seconds"), (1e-3, "microseconds"), (1e-6, "nanoseconds")):
        if EARLIEST_MS <= ms * factor <= LATEST_MS:
            raise ValueError(f"{field} {ms} looks like epoch {unit}, not milliseconds")
    raise ValueError(f"{field} {ms} is not a time in epoch milliseconds")
