"""The second pass: the ages, delays and volumes that a pipeline reached, and the limits that follow.

Ages and volumes count once a day, by their extreme, so a nightly pause is usual even for a busy pipeline.
"""

from bisect import bisect_left
from collections import Counter
from math import ceil

from tracker.core.state import Marks
from tracker.core.terms import Terms
from tracker.core.watermark import (
    landing_row,
    note_landing,
    note_observation,
    note_run,
    run_row,
    watermark_of,
)
from tracker.model.contracts import Contract
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import DAY, HOUR, MINUTE, SECOND
from tracker.replay.suggest.rhythm import FEWEST_DAYS, FEWEST_UPDATES, local, quantile, rows_of, two_digits

# The durations that a person would write.
_ROUND: list[int] = [
    *range(0, MINUTE, 10 * SECOND),
    *range(MINUTE, 30 * MINUTE, MINUTE),
    *range(30 * MINUTE, 2 * HOUR, 5 * MINUTE),
    *range(2 * HOUR, 2 * DAY, 15 * MINUTE),
    *range(2 * DAY, 10 * DAY, HOUR),
    *range(10 * DAY, 400 * DAY, DAY),
]
_COVERED = 0.98
_AGE_MARGIN = 1.1
_ROWS_MARGIN = 1.5
# Beyond this, a count is a placeholder.
_MOST_ROWS = 10**15


def _round_up(ms: float) -> int:
    return _ROUND[min(bisect_left(_ROUND, ms), len(_ROUND) - 1)]


def _usual_highest(counts: Counter[int], outage_above: float) -> int:
    """In a short history the highest quantile is its one outage, which must not become the promise."""
    return quantile(Counter({value: n for value, n in counts.items() if value <= outage_above}), _COVERED)


class _DailyHighs:
    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self._day = self._high = 0

    def add(self, day: int, value: int) -> None:
        if day == self._day:
            if value <= self._high:
                return
            self.counts[self._high] -= 1
        self._day, self._high = day, value
        self.counts[value] += 1

    def usual(self, outage_factor: float) -> int | None:
        if self.counts.total() < FEWEST_DAYS:
            return None
        return _usual_highest(self.counts, outage_factor * quantile(self.counts, 0.85))


class Limits:
    def __init__(self, outline: Contract) -> None:
        """`outline` has all that decides the watermark and the clock of its age."""
        self._terms, self._marks = Terms(outline), Marks()
        self._ages, self._most_rows, self._fewest_rows = _DailyHighs(), _DailyHighs(), _DailyHighs()
        self._delays: Counter[int] = Counter()
        self._newest_start_ms = self._first_landed_ms = self._off_schedule = 0

    def add(self, event: Run | Landing | Observation, at_ms: int) -> None:
        terms, marks = self._terms, self._marks
        before, day = watermark_of(marks, terms).ms, local(at_ms, terms.workdays.zone).toordinal()
        if isinstance(event, Run):
            note_run(marks, run_row(event))
        elif isinstance(event, Landing):
            note_landing(marks, landing_row(event, terms))
            if not event.backfill:
                self._add_delay(event)
        else:
            note_observation(marks, event)
        if before and watermark_of(marks, terms).ms > before:
            self._ages.add(day, self._age(before, at_ms))
        if (rows := rows_of(event)) and rows <= _MOST_ROWS:
            self._most_rows.add(day, two_digits(rows))
            self._fewest_rows.add(day, -two_digits(rows))

    def threshold_ms(self) -> int | None:
        age = self._ages.usual(outage_factor=1.4)
        if age is None or age == _ROUND[-1]:
            return None
        return _round_up(max(age * _AGE_MARGIN, age + MINUTE))

    def row_band(self) -> tuple[int, int] | None:
        most, fewest = self._most_rows.usual(outage_factor=2), self._fewest_rows.usual(outage_factor=0.5)
        if most is None or fewest is None:
            return None
        low, high = two_digits(int(-fewest / _ROWS_MARGIN)), two_digits(ceil(most * _ROWS_MARGIN))
        return max(low, 1), high

    def deadline_ms(self) -> int | None:
        """The grace; on daily or slower schedules, working days and clock time from the starting day."""
        delays = self._delays
        if delays.total() < FEWEST_UPDATES or self._off_schedule > 0.05 * delays.total():
            return None
        early, late = quantile(delays, 0.1), quantile(delays, 0.85)
        return _usual_highest(delays, late + 2 * (late - early) + 15 * MINUTE)

    def _age(self, watermark_ms: int, at_ms: int) -> int:
        """On the threshold's clock, which stands still outside the calendar."""
        workdays, most = self._terms.workdays, min(bisect_left(_ROUND, at_ms - watermark_ms), len(_ROUND) - 1)
        if workdays.every_day:
            return _ROUND[most]
        return _ROUND[bisect_left(_ROUND, at_ms, hi=most, key=lambda age: workdays.add(watermark_ms, age))]

    def _add_delay(self, landing: Landing) -> None:
        schedule, workdays = self._terms.schedule, self._terms.workdays
        start, landed = landing.partition_start_ms, landing.landed_ms
        if schedule is None or not self._newest_start_ms < start <= landed + DAY:
            return
        self._newest_start_ms, self._first_landed_ms = start, self._first_landed_ms or landed
        partition = schedule.containing(start)
        self._off_schedule += partition.start_ms != start
        is_initial_load = partition.end_ms < self._first_landed_ms - DAY
        if is_initial_load or not partition.expected:
            return
        if not schedule.daily_or_slower:
            self._delays[_round_up(landed - partition.end_ms + MINUTE)] += 1
            return
        # A minute later, so that a deadline is never the very moment of the usual landing.
        moment = local(max(landed, start) + MINUTE, workdays.zone)
        day, days = workdays.day_of(start), 0
        while day < moment.date() and days < _ROUND[-1] // DAY:
            day, days = workdays.days_after(day, 1), days + 1
        self._delays[days * DAY + moment.hour * HOUR + (moment.minute // 15 + 1) * 15 * MINUTE] += 1
