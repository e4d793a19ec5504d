"""The watermark. Every update is a maximum or a minimum, so order and repetition cannot matter."""

from msgspec import Struct

from tracker.core.state import EMPTY, FAILED, WROTE, LandingRow, Marks, RunRow
from tracker.core.terms import Terms
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import MINUTE

# Clocks differ a little; a time that is further ahead than this cannot be true.
CLOCK_TOLERANCE_MS = 5 * MINUTE


class Watermark(Struct, gc=False):
    """All 0 while there is no data."""

    ms: int
    # When the event that set it completed, landed or was observed.
    set_ms: int
    highest_ms: int


def watermark_of(marks: Marks, terms: Terms) -> Watermark:
    set_ms, value, highest = marks.observed_at, marks.observed, marks.observed_highest
    if not terms.probed:
        if not value:
            set_ms, value, highest = marks.latest_at, marks.latest, marks.highest
        elif marks.latest:
            set_ms, value = max((set_ms, value), (marks.latest_at, marks.latest))
            highest = max(highest, marks.highest)
        if terms.allow_empty:
            set_ms, value = max((set_ms, value), (marks.empty_latest_at, marks.empty_latest))
            highest = max(highest, marks.empty_highest)
        elif not highest:
            set_ms, value, highest = marks.empty_first_at, marks.empty_first, marks.empty_first
    if terms.use_highest:
        value = highest
    if marks.landed > value and not terms.probed:
        return Watermark(marks.landed, marks.landed_at, highest if highest > marks.landed else marks.landed)
    return Watermark(value, set_ms, highest)


def run_row(run: Run) -> RunRow:
    rows = run.rows_written
    code = FAILED if run.status != "success" else EMPTY if rows == 0 else WROTE
    return RunRow(run.completed_ms, code, run.run_id, run.max_event_time_ms or 0, rows, run.backfill)


def landing_row(landing: Landing, terms: Terms) -> LandingRow:
    start, end = landing.partition_start_ms, landing.partition_end_ms
    if terms.schedule:
        partition = terms.schedule.containing(start)
        start, end = partition.start_ms, partition.end_ms
    landed, mark = landing.landed_ms, landing.max_event_time_ms
    if mark is None:
        # Without a known end, the start is all that the partition is sure to cover.
        mark = end or start
        if mark > landed:
            mark = landed
    if landing.row_count == 0 or mark > landed + CLOCK_TOLERANCE_MS:
        mark = 0
    return LandingRow(
        start, landed, mark, landing.row_count, landing.reconciled, landing.shard_count, landing.backfill
    )


def note_run(marks: Marks, row: RunRow) -> None:
    at, mark = row.at_ms, row.event_ms
    if not mark or row.backfill or mark - at > CLOCK_TOLERANCE_MS:
        return
    if row.code == WROTE:
        if at > marks.latest_at or (at == marks.latest_at and mark > marks.latest):
            marks.latest_at = at
            marks.latest = mark
        if mark > marks.highest:
            marks.highest = mark
    elif row.code == EMPTY:
        if not marks.empty_first or (at, -mark) < (marks.empty_first_at, -marks.empty_first):
            marks.empty_first_at, marks.empty_first = at, mark
        if (at, mark) > (marks.empty_latest_at, marks.empty_latest):
            marks.empty_latest_at, marks.empty_latest = at, mark
        marks.empty_highest = max(marks.empty_highest, mark)


def note_landing(marks: Marks, row: LandingRow) -> None:
    mark = row.watermark_ms
    if mark > marks.landed or (mark == marks.landed and row.landed_ms < marks.landed_at):
        marks.landed_at = row.landed_ms
        marks.landed = mark


def note_observation(marks: Marks, seen: Observation) -> None:
    at, mark = seen.observed_ms, seen.max_event_time_ms
    if mark and seen.check == "watermark" and not seen.error and mark - at <= CLOCK_TOLERANCE_MS:
        marks.observed_at, marks.observed = max((marks.observed_at, marks.observed), (at, mark))
        marks.observed_highest = max(marks.observed_highest, mark)
