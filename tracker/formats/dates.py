"""Times as spreadsheets, databases and people spell them, rewritten as ISO 8601.

A time without an offset stays without one: only the tracker knows its pipeline's timezone.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

from tracker.model.times import EARLIEST_MS, LATEST_MS

DateOrder = Literal["dmy", "mdy"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_CLOCK = re.compile(
    r"(?:(?<=\d)t|(?<!\d))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?(?:\s*\(?[a-z]{3,5}\)?$)?)?"
)
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[./-] ?(\d\d?)[./-] ?\d{4}(?!\d)")
_COMPACT = re.compile(r"(20\d\d)([01]\d)([0-3]\d)(\d\d)?(\d\d)?(\d\d)?")
_BASIC_ISO = re.compile(r"\d{8}T\d{2,6}(Z|[+-]\d{4})?")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_LONGEST = 64


class AmbiguousDate(ValueError):
    pass


def orders_shown(cells: Iterable[str]) -> set[DateOrder]:
    """The orders that some cell proves, as 13/01/2026 does."""
    shown: set[DateOrder] = set()
    for match in filter(None, map(_YEAR_LAST.search, cells)):
        first, second = int(match[1]), int(match[2])
        if first > 12 >= second:
            shown.add("dmy")
        elif second > 12 >= first:
            shown.add("mdy")
    return shown


def to_iso(cell: str, order: DateOrder | None, *, is_partition: bool = False) -> str:
    text = cell.lower()
    try:
        if len(text) > _LONGEST:
            raise ValueError
        if _NUMBER.fullmatch(text):
            return _from_number(text, is_partition).isoformat()
        if _BASIC_ISO.fullmatch(cell):
            return cell
        return _from_words(text, order)
    except AmbiguousDate:
        raise
    except (ValueError, OverflowError) as error:
        raise ValueError(f"is not a time: {error or 'write it as 2026-09-01T07:30:00Z'}") from None


def _from_number(text: str, is_partition: bool) -> datetime:
    compact = _COMPACT.fullmatch(text)
    # Ten digits are epoch seconds too, but partitions are named by their hour.
    if compact and (len(text) != 10 or is_partition):
        year, month, day, hour, minute, second = (int(part or 0) for part in compact.groups())
        return datetime(year, month, day, hour, minute, second)
    number = float(text)
    if 30_000 < number < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for factor in (1, 1e3, 1e-3, 1e-6):
        if EARLIEST_MS <= number * factor < LATEST_MS:
            return _EPOCH + timedelta(milliseconds=number * factor)
    raise ValueError("it is no epoch time in any unit")


def _from_words(text: str, order: DateOrder | None) -> str:
    clock = _CLOCK.search(text)
    if clock is None:
        return _date(text, order).isoformat()
    hour, minute, second, fraction, half, utc, sign, offset_hours, offset_minutes = clock.groups()
    if re.search("[a-z]", text[clock.end() :]) and re.search(r"\d", text[: clock.start()]):
        raise ValueError("a zone's abbreviation can mean several offsets; write the offset, such as +02:00")
    if half and int(hour) > 12:
        raise ValueError("the hour is above 12")
    moment = _date(f"{text[: clock.start()]} {text[clock.end() :]}", order).replace(
        hour=int(hour) % 12 + 12 * (half == "p") if half else int(hour),
        minute=int(minute),
        second=int(second or 0),
        microsecond=int((fraction or "").ljust(6, "0")[:6]),
    )
    offset = f"{sign}{offset_hours:0>2}:{offset_minutes or '00'}" if sign else "Z" if utc else ""
    return moment.isoformat() + offset


def _date(text: str, order: DateOrder | None) -> datetime:
    words = re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", text.strip()))
    parts = [word for word in words if word not in ("st", "nd", "rd", "th", "at", "of")]
    numbers = [part for part in parts if part.isdecimal()]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        raise ValueError("write it as 2026-09-01T07:30:00Z")
    if months:
        year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
        month = months[0]
    elif len(numbers[0]) == 4:
        year, month, day = numbers[0], int(numbers[1]), numbers[2]
    else:
        first, second, year = numbers
        # With a short year, not even 13/01/26 says which part is which.
        if order is None and (int(first) != int(second) or len(year) != 4):
            raise AmbiguousDate("could have its day and month swapped: add --date-order dmy or mdy")
        day, month = (first, int(second)) if order == "dmy" else (second, int(first))
    return datetime(int(year) + (2000 if len(year) == 2 else 0), month, int(day))
