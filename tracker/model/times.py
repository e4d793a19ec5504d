"""Instants and durations, both as integer milliseconds."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from functools import lru_cache

SECOND = 1_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# 1973 to 5138: below lies any date in epoch seconds, above any date in microseconds.
EARLIEST_MS = 10**11
LATEST_MS = 10**14
NEVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {
    spelling: size
    for size, spellings in {
        1: "ms millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_TERM = r"(\d{1,12}(?:\.\d{1,6})?)\s*([a-z]+)\s*"


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def to_datetime(ms: int, zone: tzinfo = UTC) -> datetime:
    return datetime.fromtimestamp(ms / 1000, zone)


@lru_cache(maxsize=1024)
def format_time(ms: int, zone: tzinfo = UTC) -> str:
    return to_datetime(ms, zone).isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_duration(text: str) -> int:
    """Read `90m`, `1h30m` or `1.5 hours`."""
    lowered = text.strip().lower()
    terms = re.findall(_TERM, lowered) if re.fullmatch(f"(?:{_TERM})+", lowered) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f"{text!r} is not a duration: write a number and a unit, such as 90s, 5m, 2h or 1d")
    return int(sum(Fraction(amount) * _UNITS[unit] for amount, unit in terms))


def format_duration(ms: int) -> str:
    """The two largest units, as in `1h 10m`."""
    if ms < SECOND:
        return f"{ms}ms" if ms > 0 else "0s"
    parts: list[tuple[int, str]] = []
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")):
        count, ms = divmod(ms, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count)
