"""Why a pipeline is in its state, and what is due next. Reading it changes nothing."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from tracker.core.breach import diagnose
from tracker.core.engine import Engine
from tracker.core.pipeline import Pipeline
from tracker.core.state import FAILED, Episode
from tracker.core.views import Status, status_of
from tracker.model.alerts import AlertType, Hold, Severity
from tracker.model.sentences import describe, exact_duration
from tracker.model.times import NEVER, format_duration, format_time

# How far back the event that set the watermark is looked for, where its time alone does not find it.
_MOST_ROWS_SEARCHED = 5_000
HOLDS: dict[Hold, str] = {
    "catch_up": "the tracker is reading a backlog or imported history",
    "snooze": "a snooze or a maintenance window covers it",
    "upstream": "something upstream is stale, or has only just recovered",
    "regression": "the watermark went back, and the highest one is still fresh",
    "feed_silent": "no events arrive from any pipeline, which has its own alert",
}


class Source(Struct, gc=False):
    """The event that set the watermark. Its run id or partition is None once it has left the history."""

    kind: Literal["run", "landing", "observation"]
    at_ms: int
    run_id: str | None = None
    partition_start_ms: int | None = None


class OpenAlert(Struct, gc=False):
    type: AlertType
    severity: Severity
    opened_ms: int
    summary: str
    held_by: Hold | None
    held_because: str | None


class Due(Struct, gc=False):
    kind: Literal["warning", "breach", "partition"]
    at_ms: int
    summary: str


class Explanation(Struct):
    """The sentences give times in the contract's time zone."""

    status: Status
    now_ms: int
    timezone: str
    promise: str
    # File and line.
    contract_source: str | None
    set_by: Source | None
    watermark: str
    why: str
    alerts: list[OpenAlert]
    # Soonest first.
    due: list[Due]
    upstream: list[str]
    downstream: list[str]


def explanation_of(pipeline: Pipeline, engine: Engine, now_ms: int) -> Explanation:
    terms, status, source = pipeline.terms, status_of(pipeline, now_ms), _source(pipeline)
    episodes = sorted(pipeline.state.episodes.values(), key=lambda e: (e.severity != "page", -e.opened_ms))
    return Explanation(
        status,
        now_ms,
        terms.contract.timezone,
        describe(terms.contract) if terms.promised else "No contract.",
        terms.contract.source or None,
        source,
        _watermark_sentence(pipeline, source),
        _why(pipeline, status, now_ms),
        [_open_alert(each) for each in episodes],
        sorted(_due(pipeline, now_ms), key=lambda each: each.at_ms),
        engine.graph.upstream_of(pipeline.name),
        engine.graph.downstream_of(pipeline.name),
    )


def _time(pipeline: Pipeline, ms: int) -> str:
    return format_time(ms, pipeline.terms.workdays.zone)


def _source(pipeline: Pipeline) -> Source | None:
    state, mark = pipeline.state, pipeline.watermark
    marks = state.marks
    if not mark.ms:
        return None
    if pipeline.terms.probed or (mark.ms, mark.set_ms) == (marks.observed, marks.observed_at):
        return Source("observation", mark.set_ms)
    # Under `watermark: highest`, the run that supplied it need not be the last.
    for run in islice(pipeline.runs.before(mark.set_ms + 1), _MOST_ROWS_SEARCHED):
        if run.at_ms < mark.set_ms and not pipeline.terms.use_highest:
            break
        if run.event_ms == mark.ms and run.code != FAILED and not run.backfill:
            return Source("run", run.at_ms, run.run_id)
    if mark.ms == marks.landed:
        rows = islice(pipeline.landings.before(), _MOST_ROWS_SEARCHED) if state.landings else ()
        starts = (r.at_ms for r in rows if (r.watermark_ms, r.landed_ms) == (mark.ms, marks.landed_at))
        return Source("landing", marks.landed_at, partition_start_ms=next(starts, None))
    return Source("observation" if mark.ms == marks.observed_highest else "run", mark.set_ms)


def _watermark_sentence(pipeline: Pipeline, source: Source | None) -> str:
    if source is None:
        return "None yet."
    at, start = _time(pipeline, source.at_ms), source.partition_start_ms
    if source.kind == "observation":
        by = f"its probe, which looked at {at}"
    elif source.kind == "run":
        by = f"run {source.run_id}, which completed at {at}" if source.run_id else f"a run of {at} or earlier"
    else:
        by = f"partition {_time(pipeline, start)}, which landed at {at}" if start else f"a landing at {at}"
    return f"{_time(pipeline, pipeline.watermark.ms)}, set by {by}."


def _why(pipeline: Pipeline, status: Status, now_ms: int) -> str:
    terms, mark = pipeline.terms, pipeline.watermark
    cause, clause, _ = diagnose(pipeline, mark)
    limit = None if terms.threshold_ms is None else exact_duration(terms.threshold_ms)
    if not mark.ms:
        watched = f"Watched since {_time(pipeline, pipeline.state.watched_ms)}"
        past = f", which is past its {limit} limit" if status.in_breach else ""
        return f"{watched} with no data{past}: {clause}."
    age = f"The data is {format_duration(max(now_ms - mark.ms, 0))} old"
    if status.in_breach:
        upstream = pipeline.state.episodes["breach"].details.get("upstream")
        blame = f" Its upstream {upstream} is stale." if status.cause == "upstream" and upstream else ""
        return f"{age}, and its limit is {limit}: {clause}.{blame}"
    if status.state == "warning":
        level = exact_duration(terms.contract.freshness.warn_ms or 0)
        return f"{age}, and its warning level is {level}: {clause}."
    if limit is None:
        verdict = "its contract sets no limit on that" if terms.promised else "it has no contract to breach"
    elif now_ms - mark.ms <= (terms.threshold_ms or 0):
        verdict = f"that is within its {limit} limit"
    elif not terms.within_limit(mark.ms, now_ms):
        due = terms.contract.freshness.due
        verdict = f"its {limit} limit is judged " + (
            "only at its due moments" if due else "once the tracker has read up to the present"
        )
    elif terms.workdays.every_day:
        verdict = f"in whole minutes that is within its {limit} limit"
    else:
        verdict = f"that is within its {limit} limit, since days outside its calendar do not count"
    trouble = cause in ("runs_failing", "silent_success", "watermark_regressed")
    return f"{age}, and {verdict}." + (f" However, {clause}." if trouble else "")


def _open_alert(episode: Episode) -> OpenAlert:
    hold = episode.held_by
    because = HOLDS[hold] if hold else None
    return OpenAlert(episode.type, episode.severity, episode.opened_ms, episode.summary, hold, because)


def _due(pipeline: Pipeline, now_ms: int) -> Iterator[Due]:
    state, terms, mark = pipeline.state, pipeline.terms, pipeline.watermark
    kinds: tuple[Literal["warning", "breach"], ...] = ("warning", "breach")
    for kind in kinds:
        at, _ = terms.too_old(mark.ms or state.watched_ms, warning=kind == "warning", not_before=mark.set_ms)
        if at != NEVER and kind not in state.episodes:
            yield Due(kind, at, f"A {kind} opens at {_time(pipeline, at)}, unless fresher data arrives.")
    if terms.schedule is None:
        return
    partition = terms.schedule.first_due_from(max(now_ms + 1, terms.since_ms or 0))
    name, deadline = _time(pipeline, partition.start_ms), _time(pipeline, partition.deadline_ms)
    if state.landings and pipeline.landings.at(partition.start_ms):
        remark = "and has landed"
    elif terms.since_ms or (state.progress and state.progress.first_landed_ms):
        remark = "and has not landed yet"
    else:
        remark = "but none is judged before the first landing"
    yield Due("partition", partition.deadline_ms, f"Partition {name} is due at {deadline}, {remark}.")
