"""Carries a renamed pipeline's history to its new name, maybe on another worker, as ordinary events."""

from collections.abc import Iterator

from msgspec.structs import replace

from tracker.core.pipeline import Pipeline
from tracker.core.state import FAILED, Marks
from tracker.model.commands import Handover
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import MINUTE

# How far apart two workers may load a rename.
FORWARDING_MS = 10 * MINUTE
_EVENTS_PER_RECORD = 500


def forwarded(event: Run | Landing | Observation, name: str) -> Handover:
    event = replace(event, pipeline=name)
    if isinstance(event, Run):
        return Handover(name, runs=[event])
    return (
        Handover(name, landings=[event])
        if isinstance(event, Landing)
        else Handover(name, observations=[event])
    )


def hand_over(pipeline: Pipeline, name: str) -> Iterator[Handover]:
    settled, marks = pipeline.state.settled or Marks(), pipeline.state.marks
    runs = (
        [Run(name, "before rename", settled.latest_at, "success", settled.latest)] if settled.latest else []
    )
    runs += (
        Run(
            name,
            row.run_id,
            row.at_ms,
            "failed" if row.code == FAILED else "success",
            row.event_ms or None,
            row.rows,
            row.backfill,
        )
        for row in pipeline.runs.since()
    )
    landings = []
    if settled.landed:
        landings.append(Landing(name, settled.landed, settled.landed_at, max_event_time_ms=settled.landed))
        landings[0].backfill = True
    landings += (
        Landing(
            name,
            row.at_ms,
            row.landed_ms,
            row.rows,
            row.reconciled,
            row.shards,
            row.watermark_ms or None,
            row.backfill,
        )
        for row in pipeline.landings.since()
    )
    observations = [Observation(name, marks.observed_at, marks.observed)] if marks.observed else []
    observations += (
        Observation(name, row.at_ms, check="restore", error="failed" if row.code else None)
        for row in pipeline.restores.since()
    )
    for first in range(0, max(len(runs), len(landings), len(observations)), _EVENTS_PER_RECORD):
        piece = slice(first, first + _EVENTS_PER_RECORD)
        yield Handover(name, runs[piece], landings[piece], observations[piece])
    yield Handover(name, last=True)
