"""What the passing of time does: rows leave the SLO window, episodes lapse, and old history is dropped."""

from tracker.core.episodes import Episodes, Problem
from tracker.core.ledger import window_totals
from tracker.core.pipeline import Pipeline
from tracker.core.state import FAILED
from tracker.core.watermark import note_landing, note_run
from tracker.model.times import MINUTE, NEVER, format_duration

FEWEST_RUNS_FOR_AVAILABILITY = 10
# The others end when their condition does.
_LAPSING = {
    "silent_success",
    "bad_watermark",
    "row_count",
    "restore_failed",
    "tracer_failing",
    "anomaly",
    "partition_late",
    "partition_incorrect",
    "partition_incomplete",
}
# History is trimmed this many times in each retention period.
TRIMS_PER_RETENTION = 8


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    """Runs, breaches and restore tests. Verdicts leave their window as the schedule's cursor moves."""
    state, window = pipeline.state, pipeline.terms.window_ms
    if window > state.window_ms:
        for ledger in pipeline.ledgers():
            ledger.readmit(now - window)
    state.window_ms = window
    watches_availability = pipeline.terms.contract.availability is not None
    runs_wait_until = 0 if watches_availability or state.trim_ms <= now else alerts.clock.hurried_until_ms
    if not runs_wait_until and state.runs.oldest_ms <= now - window:
        pipeline.runs.expire(now - window)
    leaves = max(state.runs.oldest_ms + window, runs_wait_until)
    if state.spans or state.restores:
        for ledger in (pipeline.spans, pipeline.restores):
            ledger.expire(now - window)
            leaves = min(leaves, ledger.tally.oldest_ms + window)
    if state.trim_ms <= now:
        _trim(pipeline, alerts.clock.cutoff_ms)
        state.trim_ms = now + alerts.clock.retention_ms // TRIMS_PER_RETENTION
    if watches_availability:
        _check_availability(pipeline, alerts, now)
        return min(leaves, state.trim_ms)
    # No alert depends on these totals, so a busy pipeline need not wake for every run that leaves.
    return min(max(leaves, now + MINUTE), state.trim_ms)


def review_lapses(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    due, window = NEVER, pipeline.terms.window_ms
    for slot, episode in list(pipeline.state.episodes.items()):
        if episode.type in _LAPSING:
            lapses = episode.latest_ms + window
            if lapses <= now:
                summary = f"{pipeline.name}: this has left the {format_duration(window)} window."
                alerts.resolve(pipeline, slot, lapses, summary)
            elif lapses < due:
                due = lapses
    return due


def _check_availability(pipeline: Pipeline, alerts: Episodes, now: int) -> None:
    state, target = pipeline.state, pipeline.terms.contract.availability
    assert target is not None
    totals = window_totals(state.runs)
    runs = sum(totals.values())
    good = runs - totals.get(FAILED, 0)
    # The ratio last changed when a run completed or when one left the window.
    at = min(now, max(state.runs.newest_ms, state.runs.expired_until_ms + pipeline.terms.window_ms))
    if runs < FEWEST_RUNS_FOR_AVAILABILITY or good >= target * runs:
        summary = f"{pipeline.name} no longer misses its availability target."
        alerts.resolve(pipeline, "availability", at, summary, good=good, total=runs)
    elif "availability" not in state.episodes:
        summary = (
            f"{pipeline.name} is below its availability target of {float(target * 100):g}%:"
            f" {good} of {runs} runs succeeded in {format_duration(pipeline.terms.window_ms)}."
        )
        details = {"good": good, "total": runs, "target": float(target)}
        alerts.open(pipeline, Problem("availability", at, summary, details))


def _trim(pipeline: Pipeline, cutoff_ms: int) -> None:
    for ledger in pipeline.ledgers():
        # A row is dropped only once it has been counted out of the window.
        dropped = ledger.drop_before(min(cutoff_ms, ledger.tally.expired_until_ms + 1))
        if ledger.tally is pipeline.state.runs:
            for run in dropped:
                note_run(pipeline.settled, run)
    if pipeline.state.landings:
        for landing in pipeline.landings.drop_before(cutoff_ms):
            note_landing(pipeline.settled, landing)
