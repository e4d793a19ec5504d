"""What a run does to its pipeline: history, counts, watermark, and the alerts about single runs."""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tracker.core import breach, checks
from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY, FAILED, RunRow
from tracker.core.terms import Terms
from tracker.core.timeline import encode
from tracker.core.watermark import CLOCK_TOLERANCE_MS, note_run, run_row
from tracker.model.alerts import AlertType
from tracker.model.events import Run

_identity = attrgetter("at_ms", "run_id")
# How far past a late run we look for one that has already made up for it.
_MOST_LATER_RUNS = 64


def apply_run(pipeline: Pipeline, run: Run, alerts: Episodes) -> bool:
    """True if the pipeline needs a review."""
    row = run_row(run)
    at = row.at_ms
    tally = pipeline.run_tally
    # A run that completed after every other is no duplicate, and lies inside the window if they do.
    if at > tally.newest_ms and at > tally.oldest_ms:
        pipeline.runs.extend(encode(row), 1, at, at)
        tally.total[row.code] = tally.total.get(row.code, 0) + 1
        note_run(pipeline.marks, row)
        needs_review = False
    elif row.at_ms < alerts.clock.cutoff_ms:
        note_run(pipeline.marks, row)
        note_run(pipeline.settled, row)
        return True
    else:
        oldest = tally.oldest_ms
        changed, twin = pipeline.runs.record(row, _identity, _is_worse)
        if not changed:
            return False
        tally.newest_ms = max(tally.newest_ms, at)
        note_run(pipeline.marks, row)
        if twin is not None:
            pipeline.withdraw_mark(twin.event_ms)
            if twin.code == row.code:
                return True
        needs_review = twin is not None or tally.oldest_ms < oldest
    episodes, terms = pipeline.state.episodes, pipeline.terms
    for check in _CHECKS:
        bad = check.is_bad(row, terms)
        if bad or (bad is False and check.type in episodes):
            _alert(pipeline, row, check, bad, alerts)
            needs_review = True
    if needs_review:
        return True
    if pipeline.watchful:
        return terms.reviews_every_run or not breach.waits_for_import(pipeline, alerts, row.event_ms)
    return row.code != FAILED and row.event_ms > 0 and 0 < pipeline.watermark.ms < pipeline.timed_mark_ms


def _is_worse(row: RunRow, twin: RunRow) -> bool:
    return row != twin and _badness(row) > _badness(twin)


def _badness(row: RunRow) -> tuple[int, bool, int, bool, int]:
    return row.code, row.backfill, -row.event_ms, row.rows is not None, -(row.rows or 0)


class _Check(NamedTuple):
    type: AlertType
    # None when the run says nothing either way.
    is_bad: Callable[[RunRow, Terms], bool | None]
    problem: Callable[[Pipeline, RunRow], Problem]


def _wrote_nothing(row: RunRow, terms: Terms) -> bool | None:
    return None if row.code == FAILED or row.rows is None or terms.allow_empty else row.code == EMPTY


def _is_from_the_future(row: RunRow, _: Terms) -> bool | None:
    return None if row.code == FAILED or not row.event_ms else row.event_ms - row.at_ms > CLOCK_TOLERANCE_MS


def _is_outside_band(row: RunRow, terms: Terms) -> bool | None:
    if not terms.band_per_event or row.code == FAILED or row.rows is None or row.backfill:
        return None
    return terms.outside_band(row.rows)


def _silent_success(pipeline: Pipeline, row: RunRow) -> Problem:
    summary = f"{pipeline.name} run {row.run_id} reported success but wrote no rows."
    details = {"run_id": row.run_id, "rows_written": 0, "completed_ms": row.at_ms}
    return Problem("silent_success", row.at_ms, summary, details, row.run_id)


_CHECKS = (
    _Check("silent_success", _wrote_nothing, _silent_success),
    _Check(
        "bad_watermark",
        _is_from_the_future,
        lambda p, row: checks.bad_watermark(p, row.at_ms, row.event_ms, f"run {row.run_id}", row.run_id),
    ),
    _Check(
        "row_count",
        _is_outside_band,
        lambda p, row: checks.row_count(p, row.at_ms, row.rows or 0, f"run {row.run_id}", row.run_id),
    ),
)


def _alert(pipeline: Pipeline, row: RunRow, check: _Check, bad: bool, alerts: Episodes) -> None:
    if not bad:
        checks.passed(pipeline, alerts, check.type, row.at_ms, f"run {row.run_id}")
        return
    problem = check.problem(pipeline, row)
    if row.at_ms < pipeline.run_tally.newest_ms:
        for later in islice(pipeline.runs.since(row.at_ms + 1), _MOST_LATER_RUNS):
            if check.is_bad(later, pipeline.terms) is False:
                problem.slot = "late run"
                alerts.open(pipeline, problem)
                checks.passed(pipeline, alerts, problem.slot, later.at_ms, f"run {later.run_id}")
                return
    if check.type == "silent_success":
        alerts.open(pipeline, problem)
    else:
        checks.failed(pipeline, alerts, problem)
