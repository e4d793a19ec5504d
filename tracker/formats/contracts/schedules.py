"""Cron expressions, time zones and calendars, checked once for each spelling."""

import re
from datetime import datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from tracker.formats.contracts.nodes import Node, nearest, shortened
from tracker.model.contracts import Calendar
from tracker.model.limits import MAX_WINDOW_MS, MIN_SCHEDULE_PERIOD_MS
from tracker.model.times import (
    DAY,
    EARLIEST_MS,
    HOUR,
    LATEST_MS,
    MINUTE,
    SECOND,
    WEEK,
    format_duration,
    to_ms,
)

CALENDAR_KEYS = ("days", "holidays")
PERIODS = {"hour": HOUR, "hourly": HOUR, "day": DAY, "daily": DAY, "week": WEEK, "weekly": WEEK}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEEKDAY_SPELLINGS = (*(day[:3] for day in WEEKDAYS), *WEEKDAYS)


def read_cron(node: Node) -> str:
    expression = " ".join(node.text().split())
    try:
        _firings_a_day(expression)
    except ValueError as error:
        raise node.error(f"{shortened(expression)!r} {error}") from None
    return expression


@lru_cache(4096)
def _firings_a_day(expression: str) -> int:
    """On the days when it fires at all."""
    from cronsim import CronSim, CronSimError

    if len(expression.split()) != 5:
        raise ValueError("is not a cron expression of five fields: minute, hour, day, month and weekday")
    try:
        schedule = CronSim(expression, datetime(2000, 1, 1))
        next(schedule)
    except (CronSimError, ValueError) as error:
        raise ValueError(f"is not a valid cron expression: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("never fires") from None
    return len(schedule.minutes) * len(schedule.hours)


def read_every(node: Node) -> int | str:
    text = node.text().lower()
    if text in PERIODS:
        return PERIODS[text]
    if text.isalpha():
        raise node.error(f"{shortened(text)!r} is not hour, day, week, a duration or a cron expression")
    if "*" in text or len(text.split()) >= 5:
        return read_cron(node)
    period = read_span(node)
    if period < MIN_SCHEDULE_PERIOD_MS:
        raise node.error(f"more often than the limit of once in {format_duration(MIN_SCHEDULE_PERIOD_MS)}")
    return period


def is_sub_daily(every: int | str) -> bool:
    return every < DAY if isinstance(every, int) else _firings_a_day(every) > 1


def read_span(node: Node, *, zero: bool = False) -> int:
    """A duration that the tracker has to keep history or walk a schedule for."""
    ms = node.duration(zero=zero)
    if ms > MAX_WINDOW_MS:
        raise node.error(f"longer than the limit of {format_duration(MAX_WINDOW_MS)}")
    return ms


def read_clock_time(node: Node) -> int:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", node.text())
    if not match:
        raise node.error(f"{shortened(node.text())!r} is not a time of day from 00:00 to 23:59")
    return int(match[1]) * HOUR + int(match[2]) * MINUTE + int(match[3] or 0) * SECOND


def read_moment(node: Node, timezone: str) -> int:
    try:
        moment = datetime.fromisoformat(node.text())
    except ValueError:
        raise node.error(
            f"{shortened(node.text())!r} is not a date such as 2026-09-01, or an ISO time"
        ) from None
    ms = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone)))
    if not EARLIEST_MS <= ms <= LATEST_MS:
        raise node.error(f"the year {moment.year} is out of range")
    return ms


def read_timezone(node: Node) -> str:
    name = node.text()
    if _is_zone(name):
        return name
    zones = _zones_by_lower_case()
    if name.lower() in zones:
        return zones[name.lower()]
    example = zones[nearest(name, zones) or "europe/berlin"]
    raise node.error(f"{shortened(name)!r} is not an IANA time zone such as {example}")


@lru_cache(1024)
def _is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        return False
    return True


@cache
def _zones_by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def read_calendar(node: Node) -> Calendar:
    fields = node.fields(CALENDAR_KEYS)
    days = fields.read("days", _read_days, Calendar().days)
    return Calendar(days=days, holidays=fields.get("holidays", _read_holidays))


def _read_days(node: Node) -> frozenset[int]:
    days = frozenset(WEEKDAY_SPELLINGS.index(item.choice(WEEKDAY_SPELLINGS)) % 7 for item in node.items())
    if not days:
        raise node.error("a calendar needs at least one day")
    return days


def _read_holidays(node: Node) -> str:
    try:
        return _holiday_code(shortened(node.text()))
    except ValueError as error:
        raise node.error(str(error)) from None


@lru_cache(1024)
def _holiday_code(code: str) -> str:
    import holidays
    from holidays.registry import EntityLoader

    country, _, region = code.upper().partition("-")
    if country not in EntityLoader.get_country_codes():
        raise ValueError(f"{code!r} is not a country code such as US, or one with a region such as DE-BY")
    if not region:
        return country
    regions = {each.upper(): each for each in holidays.country_holidays(country).subdivisions}
    if region not in regions:
        raise ValueError(
            f"{country} has no region {region!r}; it has {', '.join(regions.values()) or 'none'}"
        )
    return f"{country}-{regions[region]}"
