"""A contract's partitions: where each starts and ends, and when it is due.

Periods of up to an hour follow elapsed time, so a day with a clock change has 23 or 25 hourly partitions.
Longer periods and cron expressions follow the local wall clock, so that day is still one daily partition.
"""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from tracker.core.workdays import Workdays, workdays_of
from tracker.model.contracts import Contract
from tracker.model.times import DAY, HOUR, NEVER, SECOND, WEEK, to_datetime, to_ms

_A_MONDAY_MS = 4 * DAY
_CACHED_PARTITIONS = 100_000
# A schedule that meets its calendar on no day for this long is taken never to.
_SEARCH_MS = 10 * 366 * DAY


class Partition(Struct, frozen=True, gc=False):
    start_ms: int
    end_ms: int
    deadline_ms: int
    # False on days outside the calendar.
    expected: bool
    # The same local time a week earlier.
    baseline_ms: int


@lru_cache(maxsize=4096)
def cron_after(expression: str, zone: ZoneInfo, ms: int) -> int:
    from cronsim import CronSim

    moment = next(CronSim(expression, to_datetime(ms, zone)), None)
    return NEVER if moment is None else to_ms(moment)


def cron_at_or_before(expression: str, zone: ZoneInfo, ms: int) -> int:
    from cronsim import CronSim

    earlier = map(to_ms, CronSim(expression, to_datetime(ms + SECOND, zone), reverse=True))
    found = next((each for each in earlier if each <= ms), 0)
    # Within a repeated hour the backward search can answer with either pass; the forward one decides.
    while (following := cron_after(expression, zone, found)) <= ms:
        found = following
    return found


class Schedule:
    def __init__(
        self, every: int | str, grace_ms: int, due_at_ms: int | None, due_day: int, workdays: Workdays
    ) -> None:
        self._every = every
        self._grace_ms = grace_ms
        self._due_at_ms = due_at_ms
        self._due_day = due_day
        self._workdays = workdays
        self._zone = workdays.zone
        self._known: dict[int, Partition] = {}
        # Two schedules with the same grid cut time into the same partitions.
        self.grid = f"{every} {workdays.zone.key}"
        # The time between any two deadlines, or 0 if it varies.
        self.steady_gap_ms = 0
        if isinstance(every, int) and every <= HOUR and workdays.every_day and due_at_ms is None:
            self.steady_gap_ms = every
        # The latest answers of `first_due_from`, each with the deadline before its own.
        self._lately_due: deque[tuple[int, Partition]] = deque(maxlen=4)
        self.count_due = lru_cache(maxsize=8)(self._count_due)

    def containing(self, ms: int) -> Partition:
        try:
            return self._known[ms]
        except KeyError:
            if len(self._known) >= _CACHED_PARTITIONS:
                self._known.clear()
            start, end = self._bounds(ms)
            expected = self._workdays.includes(start)
            partition = Partition(start, end, self._deadline(start, end), expected, self.shift(start, -WEEK))
            self._known[ms] = partition
            return partition

    def following(self, partition: Partition) -> Partition:
        """The next expected partition."""
        found = self._known.get(partition.end_ms) or self.containing(partition.end_ms)
        while not found.expected and found.start_ms < partition.start_ms + _SEARCH_MS:
            found = self.containing(found.end_ms)
        return found

    def first_due_from(self, ms: int) -> Partition:
        """The first expected partition whose deadline is at or after this instant."""
        for earlier_ms, found in self._lately_due:
            if earlier_ms < ms <= found.deadline_ms:
                return found
        found = self.containing(ms - self._grace_ms - self._due_day * DAY)
        while (earlier := self.containing(found.start_ms - 1)).deadline_ms >= ms:
            found = earlier
        while found.deadline_ms < ms or not (found.expected or found.start_ms > ms + _SEARCH_MS):
            found = self.following(found)
        self._lately_due.appendleft((self.containing(found.start_ms - 1).deadline_ms, found))
        return found

    def due_between(self, after_ms: int, until_ms: int) -> Iterator[Partition]:
        """The expected partitions with a deadline in (after, until]."""
        partition = self.first_due_from(after_ms + 1)
        while partition.deadline_ms <= until_ms:
            yield partition
            partition = self.following(partition)

    def _count_due(self, after_ms: int, until_ms: int) -> int:
        if self.steady_gap_ms:
            first = self.first_due_from(after_ms + 1).deadline_ms
            return (until_ms - first) // self.steady_gap_ms + 1
        return sum(1 for _ in self.due_between(after_ms, until_ms))

    @property
    def daily_or_slower(self) -> bool:
        if isinstance(self._every, int):
            return self._every >= DAY
        minute, hour = self._every.split()[:2]
        return minute.isdecimal() and hour.isdecimal()

    def shift(self, ms: int, wall_clock_ms: int) -> int:
        return to_ms(to_datetime(ms, self._zone) + timedelta(milliseconds=wall_clock_ms))

    def _bounds(self, ms: int) -> tuple[int, int]:
        every = self._every
        if isinstance(every, str):
            start = cron_at_or_before(every, self._zone, ms)
            return start, cron_after(every, self._zone, start)
        local = to_ms(to_datetime(ms, self._zone).replace(tzinfo=UTC))
        if every <= HOUR:
            start = ms - (local if HOUR % every == 0 else ms) % every
            return start, start + every
        local -= (local - _A_MONDAY_MS) % every
        near = [self._from_local(local + step * every) for step in (-1, 0, 1, 2)]
        return max(each for each in near if each <= ms), min(each for each in near if each > ms)

    def _from_local(self, local_ms: int) -> int:
        return to_ms(datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(milliseconds=local_ms))

    def _deadline(self, start_ms: int, end_ms: int) -> int:
        if self._due_at_ms is None:
            return end_ms + self._grace_ms
        day = self._workdays.days_after(self._workdays.day_of(start_ms), self._due_day)
        return self._workdays.at(day, self._due_at_ms)


# Shared, so that a thousand hourly pipelines work out each partition once.
_schedule = lru_cache(maxsize=1024)(Schedule)


def schedule_of(contract: Contract) -> Schedule | None:
    promise = contract.partitions
    if promise is None:
        return None
    workdays = workdays_of(contract.timezone, contract.calendar)
    return _schedule(promise.every, promise.grace_ms, promise.due_at_ms, promise.due_day, workdays)
