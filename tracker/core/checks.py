"""Alerts about single events. A row of bad events is one episode, which the next good one ends."""

from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.watermark import CLOCK_TOLERANCE_MS
from tracker.model.times import format_duration, format_time

_RECOVERY = {
    "silent_success": "wrote rows",
    "bad_watermark": "reported a believable event time",
    "row_count": "is within the row band",
    "restore_failed": "passed",
    "tracer_failing": "succeeded",
}


def failed(pipeline: Pipeline, alerts: Episodes, problem: Problem) -> None:
    """Fire, unless the episode is open already."""
    state = pipeline.state
    if episode := state.episodes.get(problem.type):
        episode.latest_ms = max(episode.latest_ms, problem.at_ms)
    elif problem.at_ms >= state.closed.get(problem.type, 0):
        alerts.open(pipeline, problem)


def passed(pipeline: Pipeline, alerts: Episodes, slot: str, at_ms: int, what: str) -> None:
    episode = pipeline.state.episodes.get(slot)
    if episode and at_ms >= episode.latest_ms:
        alerts.resolve(pipeline, slot, at_ms, f"{pipeline.name}: {what} {_RECOVERY[episode.type]}.")


def check_event_time(pipeline: Pipeline, alerts: Episodes, at_ms: int, event_ms: int, what: str) -> None:
    if event_ms - at_ms > CLOCK_TOLERANCE_MS:
        failed(pipeline, alerts, bad_watermark(pipeline, at_ms, event_ms, what))
    else:
        passed(pipeline, alerts, "bad_watermark", at_ms, what)


def check_rows(pipeline: Pipeline, alerts: Episodes, at_ms: int, rows: int, what: str) -> None:
    if pipeline.terms.outside_band(rows):
        failed(pipeline, alerts, row_count(pipeline, at_ms, rows, what))
    else:
        passed(pipeline, alerts, "row_count", at_ms, what)


def bad_watermark(
    pipeline: Pipeline, at_ms: int, event_ms: int, what: str, run_id: str | None = None
) -> Problem:
    summary = (
        f"{pipeline.name}: {what} claims data up to {format_time(event_ms)},"
        f" {format_duration(event_ms - at_ms)} ahead of its own time, so the watermark stays."
    )
    return Problem("bad_watermark", at_ms, summary, {"run_id": run_id, "max_event_time_ms": event_ms}, what)


def row_count(pipeline: Pipeline, at_ms: int, rows: int, what: str, run_id: str | None = None) -> Problem:
    band = pipeline.terms.contract.row_band
    side = f"below its minimum of {band.min_rows}"
    if band.max_rows is not None and rows > band.max_rows:
        side = f"above its maximum of {band.max_rows}"
    details = {"run_id": run_id, "rows": rows, "min_rows": band.min_rows, "max_rows": band.max_rows}
    return Problem("row_count", at_ms, f"{pipeline.name}: {what} has {rows} rows, {side}.", details, what)
