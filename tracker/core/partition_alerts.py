"""One episode for each thing wrong with a partition. A later version that mends it ends the episode."""

from collections.abc import Sequence
from typing import Any

from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.state import BAD, INCOMPLETE, INCORRECT, LATE, LandingRow, Verdict
from tracker.core.terms import Terms
from tracker.core.verdicts import INCIDENT_GAP_MS, shortfall, visible
from tracker.model.alerts import AlertType
from tracker.model.times import format_time

# Beyond this many, a long outage's oldest episodes are closed, so that a pipeline's state stays small.
MOST_OPEN_EPISODES = 200
_FAULTS: tuple[tuple[AlertType, int], ...] = (
    ("partition_incorrect", INCORRECT),
    ("partition_incomplete", INCOMPLETE),
)


def announce(
    pipeline: Pipeline,
    alerts: Episodes,
    verdict: Verdict,
    old: Verdict | None,
    versions: Sequence[LandingRow],
    baseline: int | None,
    evidence_ms: int,
) -> None:
    progress, start, deadline = pipeline.progress, verdict.at_ms, verdict.deadline_ms
    old_code = old.code if old else 0
    if not (verdict.code | old_code) & BAD:
        return
    if not verdict.code & BAD and progress.last_bad_ms == start:
        progress.last_bad_ms = 0
    incident = incident_of(pipeline, start) if verdict.code & BAD else 0
    zone = pipeline.terms.workdays.zone
    name = f"{pipeline.name} partition {format_time(start, zone)}"
    open_now = pipeline.state.episodes

    def fire(kind: AlertType, at_ms: int, clause: str, **figures: Any) -> None:
        details = {
            "partition": format_time(start, zone),
            "partition_start_ms": start,
            "deadline_ms": deadline,
            **figures,
        }
        # Late evidence can make a partition bad twice at one instant, so the revision is part of the subject.
        subject = f"{start}#{verdict.revisions}"
        problem = Problem(kind, at_ms, f"{name} {clause}.", details, subject, f"{kind}:{start}")
        problem.evidence_ms = evidence_ms
        problem.incident_ms = incident if pipeline.terms.pages_per_incident else 0
        alerts.open(pipeline, problem)

    if verdict.code & LATE and not old_code & LATE:
        fire("partition_late", deadline, f"had not landed by its deadline, {format_time(deadline, zone)}")
    if versions and f"partition_late:{start}" in open_now:
        landed = versions[0].landed_ms
        summary = f"{name} landed at {format_time(landed, zone)}."
        alerts.resolve(pipeline, f"partition_late:{start}", landed, summary, landed_ms=landed)
    for kind, bit in _FAULTS:
        slot = f"{kind}:{start}"
        if not versions or not (verdict.code & bit or slot in open_now):
            continue
        seen, clause = visible(versions, deadline), None
        # The first bad version if the verdict is new, and otherwise only the newest.
        for version in seen[-1:] if old_code & bit else seen:
            clause = _fault(kind, version, baseline, pipeline.terms)
            if clause and slot not in open_now:
                at = max(deadline, version.landed_ms)
                fire(kind, at, clause, rows=version.rows, shards=version.shards, baseline_rows=baseline)
        if not clause:
            alerts.resolve(pipeline, slot, seen[-1].landed_ms, f"{name} is repaired.")
    while len(open_now) > MOST_OPEN_EPISODES:
        # The one that paged stays, so that the page does not read as resolved.
        oldest = min((slot for slot in open_now if ":" in slot), key=lambda s: open_now[s].severity == "page")
        alerts.resolve(
            pipeline, oldest, evidence_ms, f"{pipeline.name}: newer bad partitions replace this one."
        )


def _fault(kind: AlertType, version: LandingRow, baseline: int | None, terms: Terms) -> str | None:
    if kind == "partition_incorrect":
        return "does not reconcile with its source" if version.reconciled is False else None
    lack = shortfall(version, baseline, terms)
    return lack and f"has {lack}"


def incident_of(pipeline: Pipeline, start_ms: int) -> int:
    """The start of the first partition of the incident to which this bad partition belongs."""
    progress = pipeline.progress
    if progress.last_bad_ms:
        near = progress.incident_ms - INCIDENT_GAP_MS <= start_ms <= progress.last_bad_ms + INCIDENT_GAP_MS
        if not near and start_ms < progress.incident_ms:
            return start_ms
        previous = None if near else next(pipeline.verdicts.before(start_ms), None)
        if near or (previous and previous.at_ms == progress.last_bad_ms):
            progress.last_bad_ms = max(progress.last_bad_ms, start_ms)
            return progress.incident_ms
    progress.incident_ms = progress.last_bad_ms = start_ms
    return start_ms
