"""The row band per day, for contracts with a `check_field`."""

from datetime import date, timedelta
from itertools import takewhile

from tracker.core import checks
from tracker.core.episodes import Episodes
from tracker.core.pipeline import Pipeline
from tracker.core.state import FAILED
from tracker.core.workdays import ONE_DAY
from tracker.model.times import NEVER


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    state, terms = pipeline.state, pipeline.terms
    workdays = terms.workdays
    if not state.band_day:
        if not pipeline.has_events:
            return NEVER
        # The first day was seen only in part.
        state.band_day = workdays.day_of(now).toordinal() + 1
    wait = timedelta(days=1 + terms.contract.row_band.skip_reprocess_days)
    while True:
        day = date.fromordinal(state.band_day)
        at = workdays.at(day + wait)
        if now < at + terms.report_delay_ms:
            return at + terms.report_delay_ms
        rows = _rows_between(pipeline, workdays.at(day), workdays.at(day + ONE_DAY))
        if rows is not None and workdays.counts(day):
            checks.check_rows(pipeline, alerts, at, rows, f"day {day}")
        state.band_day += 1


def _rows_between(pipeline: Pipeline, start_ms: int, end_ms: int) -> int | None:
    """By the newest version of each partition, or else by the runs whose event time is in the day."""
    if pipeline.state.landings:
        versions = takewhile(lambda row: row.at_ms < end_ms, pipeline.landings.since(start_ms))
        counts = list({row.at_ms: row.rows for row in versions}.values())
    else:
        runs = (row for row in pipeline.runs.since(start_ms) if row.code != FAILED)
        counts = [row.rows for row in runs if start_ms <= (row.event_ms or row.at_ms) < end_ms]
    return None if None in counts else sum(count or 0 for count in counts)
