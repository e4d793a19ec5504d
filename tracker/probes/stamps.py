"""Times as other systems hold them: in columns, responses and records."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal

import orjson

from tracker.model.probes import StampLocation
from tracker.model.times import EARLIEST_MS, LATEST_MS, to_datetime, to_ms
from tracker.probes.secrets import CheckFailed

_NUMBER = re.compile(r"\d{1,20}(\.\d{1,9})?", re.ASCII)
# Seconds, milliseconds, microseconds and nanoseconds: their ranges of plausible times do not overlap.
_UNITS_PER_MS = (Decimal("0.001"), Decimal(1), Decimal(1000), Decimal(1_000_000))

Number = int | float | Decimal


def is_date_number(value: Number) -> bool:
    """As in 20260131."""
    return 19730101 <= value <= 99991231


def units_per_ms(value: Number) -> Decimal:
    for units in _UNITS_PER_MS:
        if EARLIEST_MS * units <= value < LATEST_MS * units:
            return units
    raise CheckFailed("found a number that is not a time since the epoch")


def parse_time(value: object) -> datetime | date | Number:
    """Errors never quote the value: it is the user's data, and they end up in alerts."""
    if isinstance(value, str):
        text = value.strip()
        if _NUMBER.fullmatch(text):
            return Decimal(text)
        try:
            return (date if len(text) <= len("2026-01-31") else datetime).fromisoformat(text)
        except ValueError:
            raise CheckFailed("found text that is neither an ISO 8601 time nor an epoch time") from None
    if isinstance(value, date | int | float | Decimal):
        return value
    raise CheckFailed(f"found a value of type {type(value).__name__}, not a time")


def to_instant(value: object, zone: tzinfo, now_ms: int) -> int:
    """A date stands for the start of its day. `zone` applies to values that have none."""
    moment = parse_time(value)
    if not isinstance(moment, date):
        if not is_date_number(moment):
            return int(Decimal(moment) / units_per_ms(moment))
        moment = date.fromisoformat(str(int(moment)))
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if moment.tzinfo:
        instant = to_ms(moment)
    else:
        # When clocks go back an hour occurs twice: take the second only once it has come.
        first, second = (to_ms(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        instant = second if first < second <= now_ms else first
    if not EARLIEST_MS <= instant <= LATEST_MS:
        raise CheckFailed(f"found a time in the year {moment.year}, which cannot be true")
    return instant


def fill(template: str, stamp_ms: int) -> str:
    text = to_datetime(stamp_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    for name, value in (("{stamp}", text), ("{stamp_ms}", stamp_ms), ("{stamp_s}", stamp_ms // 1000)):
        template = template.replace(name, str(value))
    return template


class StampFinder:
    """Finds the newest stamp in a response or a record."""

    def __init__(self, location: StampLocation) -> None:
        self._matches: Callable[[bytes], list[object]] = lambda body: [body.decode(errors="replace")]
        if location.pattern:
            pattern = re.compile(location.pattern)
            self._matches = lambda body: pattern.findall(body.decode(errors="replace"))
        elif location.json_path:
            import jsonpath_rfc9535 as jsonpath

            path = jsonpath.compile(location.json_path)
            self._matches = lambda body: path.find(orjson.loads(body)).values()

    def find(self, body: bytes, now_ms: int) -> int | None:
        try:
            values = self._matches(body)
        except orjson.JSONDecodeError:
            raise CheckFailed("found something other than JSON") from None
        return max((to_instant(each, UTC, now_ms) for each in values if each not in (None, "")), default=None)
