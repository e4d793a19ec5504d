"""What a landing does to its pipeline: a new version of a partition, and maybe a higher watermark."""

from operator import attrgetter

from tracker.core import checks, partitions
from tracker.core.episodes import Episodes
from tracker.core.pipeline import Pipeline
from tracker.core.state import LandingRow
from tracker.core.watermark import CLOCK_TOLERANCE_MS, landing_row, note_landing
from tracker.model.errors import RefusedError
from tracker.model.events import MAX_COUNT, Landing
from tracker.model.limits import MAX_PARTITION_VERSIONS
from tracker.model.times import NEVER, format_time

_identity = attrgetter("at_ms", "landed_ms")


def apply_landing(pipeline: Pipeline, landing: Landing, alerts: Episodes) -> bool:
    """True if the pipeline needs a review."""
    terms, progress, history, marks = pipeline.terms, pipeline.progress, pipeline.landings, pipeline.marks
    row = landing_row(landing, terms)
    # A landing only ever raises the watermark, which matters at once only to a pipeline that had none.
    needs_review = pipeline.watchful or pipeline.timed_mark_ms == NEVER
    cutoff = alerts.clock.now - alerts.clock.retention_ms
    if not (0 < progress.first_landed_ms <= row.landed_ms or row.backfill or row.landed_ms < cutoff):
        progress.first_landed_ms = row.landed_ms
        needs_review = True
    if row.at_ms < cutoff:
        note_landing(marks, row)
        note_landing(pipeline.settled, row)
        return True
    twin = None
    if not history.tail or row.at_ms > history.tail[-1].at_ms:
        history.tail.append(row)
    else:
        versions = history.at(row.at_ms)
        if len(versions) >= MAX_PARTITION_VERSIONS and all(v.landed_ms != row.landed_ms for v in versions):
            raise RefusedError(f"the partition has reached the limit of {MAX_PARTITION_VERSIONS} versions")
        changed, twin = history.put(row, _identity, _is_worse)
        if not changed:
            return False
    note_landing(marks, row)
    if twin is not None:
        pipeline.withdraw_mark(twin.watermark_ms)
        needs_review = True
    event_time = landing.max_event_time_ms
    if event_time and (pipeline.watchful or event_time - row.landed_ms > CLOCK_TOLERANCE_MS):
        checks.check_event_time(pipeline, alerts, row.landed_ms, event_time, _name(row))
        needs_review = True
    if terms.schedule is None:
        if terms.band_per_event and row.rows is not None and not row.backfill:
            checks.check_rows(pipeline, alerts, row.landed_ms, row.rows, _name(row))
    elif row.at_ms < progress.next_start_ms:
        partitions.revise(pipeline, alerts, row)
        return True
    return needs_review


def _name(row: LandingRow) -> str:
    return f"partition {format_time(row.at_ms)}"


def _is_worse(row: LandingRow, twin: LandingRow) -> bool:
    return row != twin and _badness(row) > _badness(twin)


def _badness(row: LandingRow) -> tuple[int, ...]:
    # An unknown value fails nothing, so it is the best that a value can be.
    shards, rows = (MAX_COUNT + 1 if count is None else count for count in (row.shards, row.rows))
    return (
        row.reconciled is False,
        -shards,
        -rows,
        -row.watermark_ms,
        not row.backfill,
        row.reconciled is True,
    )
