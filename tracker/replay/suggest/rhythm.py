"""The first pass: how often a pipeline delivers, on which days, and in what partitions."""

from collections import Counter
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from tracker.model.events import Landing, Observation, Run
from tracker.model.times import DAY, HOUR, MINUTE, WEEK, to_datetime

FEWEST_UPDATES = 10
FEWEST_DAYS = 7
_DAYS_FOR_A_CALENDAR = 21
_MONTH = 30 * DAY


def quantile(counts: Counter[int], share: float) -> int:
    """The least value that this share of the values does not exceed."""
    left = share * counts.total()
    for value in sorted(counts):
        if (left := left - counts[value]) <= 0:
            break
    return value


def two_digits(value: int) -> int:
    """Rounded, so that a histogram of such values stays small."""
    return round(value, 2 - len(str(value)))


@lru_cache(maxsize=4096)
def _local_minute(minute: int, zone: ZoneInfo) -> datetime:
    return to_datetime(minute * MINUTE, zone)


def local(ms: int, zone: ZoneInfo) -> datetime:
    return _local_minute(ms // MINUTE, zone)


def rows_of(event: Run | Landing | Observation) -> int | None:
    """Of an ordinary load."""
    if isinstance(event, Observation) or event.backfill:
        return None
    if isinstance(event, Landing):
        return event.row_count
    return event.rows_written if event.status == "success" else None


class Beats:
    """A series of rising instants."""

    def __init__(self) -> None:
        self.count = self.first_ms = self.last_ms = self._last_day = 0
        self.gap_seconds: Counter[int] = Counter()
        self.days_by_weekday: Counter[int] = Counter()

    def add(self, ms: int, zone: ZoneInfo) -> bool:
        if ms <= self.last_ms:
            return False
        if self.count:
            self.gap_seconds[_coarse_seconds(ms - self.last_ms)] += 1
        self.count, self.first_ms, self.last_ms = self.count + 1, self.first_ms or ms, ms
        moment = local(ms, zone)
        if moment.toordinal() != self._last_day:
            self._last_day = moment.toordinal()
            self.days_by_weekday[moment.weekday()] += 1
        return True

    @property
    def span_ms(self) -> int:
        return self.last_ms - self.first_ms

    @property
    def usual_gap_ms(self) -> int:
        return 1000 * quantile(self.gap_seconds, 0.5)

    def working_days(self) -> list[int] | None:
        """Only where every weekday is plainly on or off, and some are off."""
        weeks = self.span_ms / WEEK
        on = [day for day in range(7) if self.days_by_weekday[day] >= 0.6 * weeks]
        off = [day for day in range(7) if self.days_by_weekday[day] <= 0.1 * weeks]
        plain = len(on) > 1 and off and len(on) + len(off) == 7
        return on if plain and self.span_ms >= _DAYS_FOR_A_CALENDAR * DAY else None


def _coarse_seconds(ms: int) -> int:
    """Two digits of the largest unit that keeps usual periods exact."""
    unit = DAY if ms > 4 * DAY else HOUR if ms > 99 * MINUTE else MINUTE if ms > 99_000 else 1000
    return two_digits(round(ms / unit)) * unit // 1000


class Rhythm:
    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self.runs, self.landings, self.starts, self.sightings = Beats(), Beats(), Beats(), Beats()
        self._empty_spells, self._had_rows = Beats(), False
        self.first_ms = self._seen_ms = 0

    def add(self, event: Run | Landing | Observation, at_ms: int) -> None:
        self.first_ms = self.first_ms or at_ms
        if (rows := rows_of(event)) is not None:
            if self._had_rows and not rows:
                self._empty_spells.add(at_ms, self._zone)
            self._had_rows = rows > 0
        if isinstance(event, Observation):
            if event.check == "watermark" and (event.max_event_time_ms or 0) > self._seen_ms:
                self._seen_ms = min(event.max_event_time_ms or 0, at_ms)
                self.sightings.add(at_ms, self._zone)
        elif event.backfill:
            return
        elif isinstance(event, Run):
            if event.status == "success":
                self.runs.add(at_ms, self._zone)
        elif event.partition_start_ms <= at_ms + DAY and self.starts.add(
            event.partition_start_ms, self._zone
        ):
            self.landings.add(at_ms, self._zone)

    @property
    def updates(self) -> Beats:
        return max(self.landings, self.runs, self.sightings, key=lambda beats: beats.count)

    @property
    def is_long_enough(self) -> bool:
        return self.updates.count >= FEWEST_UPDATES and self.updates.span_ms >= FEWEST_DAYS * DAY

    @property
    def is_often_empty(self) -> bool:
        """Between loads with rows, on most days. A long run of empty loads is an outage, and no habit."""
        return self._empty_spells.days_by_weekday.total() > self.updates.days_by_weekday.total() / 2

    def partition_period(self) -> int | str | None:
        """The contract's `every`, going by the usual step and the newest start."""
        if self.starts.count < FEWEST_UPDATES:
            return None
        step, start = self.starts.usual_gap_ms, local(self.starts.last_ms, self._zone)
        clock = f"{start.minute} {start.hour}"
        if abs(step - _MONTH) <= 2 * DAY:
            return f"{clock} {start.day} * *"
        if step == WEEK and (clock != "0 0" or start.weekday()):
            return f"{clock} * * {start.isoweekday() % 7}"
        if step == DAY and clock != "0 0":
            return f"{clock} * * *"
        if HOUR <= step < DAY and step % HOUR == 0 and DAY % step == 0:
            hours = step // HOUR
            if start.minute or start.hour % hours:
                return f"{start.minute} {f'{start.hour % hours}-23/{hours}' if hours > 1 else '*'} * * *"
        return step if MINUTE <= step <= _MONTH else None
