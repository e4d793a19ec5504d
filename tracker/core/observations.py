"""What probes report: looks at the data, a tracer's update step, and restore tests."""

from operator import attrgetter

from tracker.core import checks
from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.state import FAILED, RestoreRow
from tracker.core.watermark import note_observation
from tracker.model.events import Observation
from tracker.model.times import MINUTE

_RESTORE_REPORT_DELAY_MS = MINUTE


def apply_observation(pipeline: Pipeline, seen: Observation, alerts: Episodes) -> bool:
    """True, for the pipeline always needs a review."""
    _observe(pipeline, seen, alerts)
    return True


def _observe(pipeline: Pipeline, seen: Observation, alerts: Episodes) -> None:
    probing, at = pipeline.probing, seen.observed_ms
    if seen.check == "restore":
        if at >= alerts.clock.cutoff_ms:
            _record_restore(pipeline, alerts, at, seen.error)
        return
    note_observation(pipeline.state.marks, seen)
    if at <= probing.looked_ms:
        return
    probing.looked_ms, probing.error, probing.source_stalled = at, seen.error, seen.source_stalled
    if seen.check == "watermark":
        if seen.max_event_time_ms and not seen.error:
            checks.check_event_time(pipeline, alerts, at, seen.max_event_time_ms, "its probe")
    elif seen.error:
        summary = (
            f"Tracer {pipeline.name} cannot write its stamp, so its pipelines go unmeasured: {seen.error}"
        )
        checks.failed(
            pipeline, alerts, Problem("tracer_failing", at, summary, {"error": seen.error}, "update")
        )
    else:
        checks.passed(pipeline, alerts, "tracer_failing", at, "the update step")


def review_restores(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    """A restore test that does not report on time has failed."""
    test = pipeline.terms.restore_test
    assert test is not None
    probing = pipeline.probing
    probing.restore_expected_since_ms = probing.restore_expected_since_ms or alerts.clock.present
    allowed = test.every_ms + test.timeout_ms + _RESTORE_REPORT_DELAY_MS
    while (due := probing.restore_expected_since_ms + allowed) <= now:
        expected = probing.restore_expected_since_ms + test.every_ms
        _record_restore(pipeline, alerts, due, "it did not report on time")
        probing.restore_expected_since_ms = expected
    return due


def _record_restore(pipeline: Pipeline, alerts: Episodes, at_ms: int, error: str | None) -> None:
    row = RestoreRow(at_ms, FAILED if error else 0)
    changed, _ = pipeline.restores.record(row, attrgetter("at_ms"), lambda new, old: new.code > old.code)
    if not changed or pipeline.restores.tail[-1] is not row:
        return
    pipeline.probing.restore_expected_since_ms = at_ms
    if error:
        summary = f"The restore test of {pipeline.name} failed: {error}"
        checks.failed(
            pipeline, alerts, Problem("restore_failed", at_ms, summary, {"error": error}, "restore")
        )
    else:
        checks.passed(pipeline, alerts, "restore_failed", at_ms, "the restore test")
