"""Local days, and which of them a contract's calendar counts."""

from collections.abc import Container
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from tracker.model.contracts import Calendar
from tracker.model.times import to_datetime, to_ms

ONE_DAY = timedelta(days=1)


class Workdays:
    def __init__(self, timezone: str, calendar: Calendar | None) -> None:
        self.zone = ZoneInfo(timezone)
        self.every_day = calendar is None
        self._weekdays = (calendar or Calendar()).days
        self._holidays: Container[date] = ()
        if calendar and calendar.holidays:
            import holidays

            country, _, subdivision = calendar.holidays.partition("-")
            self._holidays = holidays.country_holidays(country, subdiv=subdivision or None)

    def day_of(self, ms: int) -> date:
        return to_datetime(ms, self.zone).date()

    def at(self, day: date, wall_clock_ms: int = 0) -> int:
        """The instant at which the local clock shows this time; of two, the first."""
        midnight = datetime(day.year, day.month, day.day, tzinfo=self.zone)
        return to_ms(midnight + timedelta(milliseconds=wall_clock_ms))

    def counts(self, day: date) -> bool:
        return day.weekday() in self._weekdays and day not in self._holidays

    def includes(self, ms: int) -> bool:
        return self.every_day or self.counts(self.day_of(ms))

    def days_after(self, day: date, count: int) -> date:
        while count > 0:
            day += ONE_DAY
            count -= self.counts(day)
        return day

    def add(self, start_ms: int, duration_ms: int) -> int:
        """When a clock that stands still outside the calendar has run for this long and runs on."""
        if self.every_day:
            return start_ms + duration_ms
        day = self.day_of(start_ms)
        while True:
            midnight = self.at(day + ONE_DAY)
            if self.counts(day):
                if duration_ms < midnight - start_ms:
                    return start_ms + duration_ms
                duration_ms -= midnight - start_ms
            day, start_ms = day + ONE_DAY, midnight


workdays_of = lru_cache(maxsize=1024)(Workdays)
