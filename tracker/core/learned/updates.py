"""A pipeline's updates, whether it reports runs or landings, and their like on earlier days."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import groupby, islice, pairwise, takewhile
from operator import attrgetter
from statistics import median_low
from typing import Any

from msgspec import Struct

from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY, WROTE
from tracker.core.timeline import Timeline
from tracker.model.times import DAY, HOUR, to_datetime, to_ms

BASELINE_DAYS = 28
# These bound the rows that one event can make us read.
MOST_NEW_ROWS = 256
_MOST_ROWS_SEARCHED = 32

_place = attrgetter("at_ms")


class Update(Struct, gc=False):
    # Its place in the day and the week: a run's completion, or a partition's start.
    place_ms: int
    at_ms: int
    rows: int | None
    # None for a partition.
    run_id: str | None


class Precedent(Struct, gc=False):
    """How things stood at the same local time on an earlier day."""

    days_ago: int
    # Of the update at that time, if there was one.
    rows: int | None
    # When the next update came, moved forward to the tested day.
    next_ms: int | None


class Updates:
    def __init__(self, pipeline: Pipeline) -> None:
        state, self._terms = pipeline.state, pipeline.terms
        self.are_landings = bool(state.landings and (self._terms.schedule or WROTE not in state.runs.total))
        self._history: Timeline[Any] = pipeline.landings if self.are_landings else pipeline.runs

    def after(self, place_ms: int) -> tuple[list[Update], bool]:
        """The newest updates past this place, oldest first, and whether those are all."""
        rows = list(
            takewhile(lambda row: row.at_ms > place_ms, islice(self._history.before(), MOST_NEW_ROWS))
        )
        return list(self._among(reversed(rows))), len(rows) < MOST_NEW_ROWS

    def interval_up_to(self, update: Update) -> int:
        """The usual time from one update to the next; 0 before the second."""
        rows = list(islice(self._history.before(update.place_ms + 1), _MOST_ROWS_SEARCHED))
        gaps = [b.place_ms - a.place_ms for a, b in pairwise(self._among(reversed(rows)))]
        return median_low(gaps) if gaps else 0

    def is_between_days(self, update: Update, interval_ms: int) -> bool:
        """Whether it, or its precedents, may hold the data of the day on the other side of midnight."""
        reach, day_of = interval_ms // 2 + HOUR, self._terms.workdays.day_of
        return interval_ms <= DAY // 2 and day_of(update.place_ms - reach) != day_of(update.place_ms + reach)

    def precedents(self, tested: Update, interval_ms: int) -> list[Precedent]:
        slack, day_of = min(interval_ms, DAY) // 2, self._terms.workdays.day_of
        local = to_datetime(tested.place_ms, self._terms.workdays.zone)
        oldest = next(self._history.since(tested.place_ms - 2 * BASELINE_DAYS * DAY)).at_ms
        found = []
        for days in range(1, BASELINE_DAYS + 1):
            then = to_ms(local - timedelta(days))
            if then + slack < oldest:
                break
            same = following = None
            for update in self._among(islice(self._history.since(then - slack), _MOST_ROWS_SEARCHED)):
                if abs(update.place_ms - then) >= (abs(same.place_ms - then) if same else slack + 1):
                    following = update
                    break
                same = update
            next_ms = None
            if following:
                by_wall_clock = to_ms(
                    to_datetime(following.at_ms, self._terms.workdays.zone) + timedelta(days)
                )
                # The two differ when the clocks change, and a scheduler may follow either.
                next_ms = max(by_wall_clock, tested.place_ms + following.at_ms - then)
            # Several times a day, an update across midnight carries the volume of another weekday.
            if same and interval_ms <= DAY // 2 and day_of(same.place_ms) != day_of(then):
                same = None
            found.append(Precedent(days, same.rows if same else None, next_ms))
        return found

    def _among(self, rows: Iterable[Any]) -> Iterator[Update]:
        """Of rows in time order, the first at each place that delivered data."""
        allow_empty = self._terms.allow_empty
        for place, versions in groupby(rows, _place):
            for row in versions:
                if row.backfill:
                    continue
                if not self.are_landings:
                    if row.code == WROTE or (allow_empty and row.code == EMPTY):
                        yield Update(place, place, row.rows, row.run_id)
                        break
                # A misdated partition would otherwise hide every real one before its date.
                elif (allow_empty or row.rows != 0) and place <= row.landed_ms + DAY:
                    yield Update(place, row.landed_ms, row.rows, None)
                    break
