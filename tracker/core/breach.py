"""Breaches and warnings: the data is older than its contract allows."""

from itertools import islice
from operator import attrgetter
from typing import Any

from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY, FAILED, Episode, StaleSpan
from tracker.core.terms import Terms
from tracker.core.watermark import Watermark
from tracker.model.alerts import AlertType, Cause
from tracker.model.times import MINUTE, NEVER, format_duration, format_time

_MOST_NAMES_LISTED = 100
# A probe that reported this shortly before the breach is alive, and the data is at fault.
_PROBE_SLACK_MS = 5 * MINUTE


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    watermark = pipeline.watermark
    pipeline.timed_mark_ms = watermark.ms or NEVER
    due = _review_limit(pipeline, alerts, now, "warning", watermark) if pipeline.terms.warns else NEVER
    if pipeline.terms.threshold_ms is not None:
        due = min(due, _review_limit(pipeline, alerts, now, "breach", watermark))
    return _rounded(due, now)


def next_look(terms: Terms, watermark_ms: int, now: int) -> int:
    """With nothing open and a watermark that is at least this, nothing can open earlier."""
    due = terms.too_old(watermark_ms)[1]
    return _rounded(min(due, terms.too_old(watermark_ms, warning=True)[1]) if terms.warns else due, now)


def _rounded(due: int, now: int) -> int:
    """New data will most likely move a distant deadline again, and timers on whole minutes are shared."""
    return due - due % MINUTE if now + MINUTE < due < NEVER else due


def _review_limit(pipeline: Pipeline, alerts: Episodes, now: int, kind: AlertType, mark: Watermark) -> int:
    state, terms, warning = pipeline.state, pipeline.terms, kind == "warning"
    aging_from = mark.ms or state.watched_ms
    episode = state.episodes.get(kind)
    if episode is not None:
        # After a takeover the clock can be earlier than the one by which the episode opened.
        if not terms.within_limit(aging_from, max(now, episode.noticed_ms), warning=warning):
            if episode.held_by and not alerts.holds.is_catching_up(episode):
                # The record that ends the hold gives the figures of that moment.
                problem = _problem(pipeline, alerts, kind, episode.opened_ms, now, mark)
                episode.summary, episode.details = problem.summary, problem.details
                episode.cause = "upstream" if alerts.holds.is_explained(pipeline, now) else problem.cause
            return NEVER
        by_new_data = mark.ms != (episode.details["watermark_ms"] or 0)
        end(
            pipeline, alerts, episode, mark.set_ms if by_new_data else now, f"{pipeline.name} is fresh again."
        )
    # A watermark that went back is too old from the moment it was set, and no earlier.
    not_before = mark.set_ms if mark.highest_ms > mark.ms or terms.contract.freshness.due else 0
    at, holds_from = terms.too_old(aging_from, warning=warning, not_before=not_before)
    if now < holds_from:
        return holds_from
    alerts.open(pipeline, _problem(pipeline, alerts, kind, at, max(at, mark.set_ms), mark))
    return NEVER


def waits_for_import(pipeline: Pipeline, alerts: Episodes, mark_ms: int) -> bool:
    """Whether a breach that is held for an import outlasts this event time. It is reviewed when that ends."""
    episode = pipeline.state.episodes.get("breach")
    return (
        episode is not None
        and episode.held_by == "catch_up"
        and alerts.holds.is_catching_up(episode)
        and not pipeline.terms.within_limit(mark_ms, alerts.clock.now)
    )


def end(pipeline: Pipeline, alerts: Episodes, episode: Episode, at_ms: int, summary: str) -> None:
    at_ms = max(at_ms, episode.opened_ms)
    watermark = pipeline.watermark.ms
    age = max(at_ms - watermark, 0) if watermark else None
    alerts.resolve(pipeline, episode.type, at_ms, summary, watermark_ms=watermark or None, age_ms=age)
    start = max(episode.opened_ms, pipeline.state.watched_ms)
    if episode.type == "breach" and at_ms > start:
        span = StaleSpan(at_ms, 0, start, episode.cause)
        pipeline.spans.record(span, attrgetter("at_ms", "start_ms"), lambda *_: False)


def diagnose(pipeline: Pipeline, mark: Watermark) -> tuple[Cause, str, str | None]:
    """The cause of the data's age, a clause that says it, and the run that it points to."""
    probing = pipeline.state.probing
    if probing and probing.source_stalled:
        return "probe_failing", "its tracer is not being updated", None
    if probing and probing.error and (pipeline.terms.probed or not mark.ms):
        return "probe_failing", f"its probe is failing ({probing.error})", None
    last, before = (*islice(pipeline.runs.before(), 2), None, None)[:2]
    if mark.highest_ms > mark.ms:
        clause = f"its watermark went back from {format_time(mark.highest_ms)}"
        return "watermark_regressed", clause, last.run_id if last else None
    if last and (pipeline.terms.probed or last.at_ms >= mark.set_ms):
        if last.code == FAILED:
            return "runs_failing", f"run {last.run_id} failed", last.run_id
        if last.code == EMPTY and not pipeline.terms.allow_empty:
            return "silent_success", f"run {last.run_id} succeeded but wrote no rows", last.run_id
    if not mark.ms:
        if last:
            return "no_data", "its runs report no usable max_event_time", last.run_id
        return "no_data", "its probe finds no rows" if probing else "no event has arrived", None
    if pipeline.terms.probed:
        if probing and not pipeline.terms.within_limit(mark.ms, probing.looked_ms + _PROBE_SLACK_MS):
            return "watermark_stalled", "its probe sees no newer data", None
        return "probe_failing", f"its probe last reported at {format_time(mark.set_ms)}", None
    # Where landings supply the watermark, runs need not report one.
    if last and last.at_ms >= mark.set_ms and (last.event_ms or mark.ms != pipeline.state.marks.landed):
        repeated = before is not None and before.code != FAILED and before.event_ms == last.event_ms
        if last.at_ms > mark.set_ms or repeated or not pipeline.terms.within_limit(mark.ms, last.at_ms):
            return "watermark_stalled", f"run {last.run_id} succeeded without fresher data", last.run_id
        return "no_runs", f"nothing has run since {format_time(last.at_ms)}", last.run_id
    return "no_runs", f"nothing has arrived since {format_time(mark.set_ms)}", None


def _problem(
    pipeline: Pipeline, alerts: Episodes, kind: AlertType, at_ms: int, as_of_ms: int, mark: Watermark
) -> Problem:
    contract = pipeline.terms.contract
    limit = (contract.freshness.warn_ms if kind == "warning" else contract.freshness.threshold_ms) or 0
    cause, clause, run_id = diagnose(pipeline, mark)
    age = as_of_ms - mark.ms if mark.ms else None
    details: dict[str, Any] = {
        "watermark_ms": mark.ms or None,
        "age_ms": age,
        "threshold_ms": limit,
        "run_id": run_id,
    }
    name = "warning level" if kind == "warning" else "limit"
    if age is None:
        summary = f"{pipeline.name} has had no data for its whole {format_duration(limit)} {name}: {clause}"
    else:
        newest = format_time(mark.ms)
        summary = (
            f"{pipeline.name} is past its {format_duration(limit)} {name}, with data up to {newest}: {clause}"
        )
    if contract.freshness.measure != "data":
        details["measures"] = "job"
    graph = alerts.holds.graph
    affected = graph.affected_by(pipeline.name)
    consumers = graph.consumers_of([pipeline.name, *affected])
    if affected or consumers:
        details["affected_pipelines"] = affected[:_MOST_NAMES_LISTED]
        details["affected_consumers"] = consumers[:_MOST_NAMES_LISTED]
        names = [*affected, *consumers]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        summary += f"; this affects {', '.join(names[:3])}{more}"
    return Problem(kind, at_ms, summary + ".", details, cause=cause, evidence_ms=mark.set_ms)
