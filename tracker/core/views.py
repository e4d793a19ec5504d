"""A pipeline's state as its users see it: the row of `status`, and its SLIs."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from tracker.core import budget
from tracker.core.breach import diagnose
from tracker.core.ledger import window_totals
from tracker.core.pipeline import Pipeline
from tracker.core.state import (
    BAD,
    CORRECTNESS_UNKNOWN,
    COVERAGE_UNKNOWN,
    EMPTY,
    FAILED,
    INCOMPLETE,
    INCORRECT,
    LATE,
    MISSING,
    Episode,
)
from tracker.model.alerts import Cause, Hold
from tracker.model.times import MINUTE, NEVER


class Status(Struct, gc=False):
    pipeline: str
    state: Literal["ok", "warning", "breach", "no_data", "no_contract"]
    max_age_minutes: int | float | None
    data_age_minutes: int | None
    in_breach: bool
    silent_success_runs: int
    watermark_ms: int | None
    owner: str | None
    cause: Cause | None
    held_by: Hold | None


class Sli(Struct, gc=False):
    good: int
    total: int
    # Of the good ones, how many passed only because a value was not reported.
    unknown: int = 0


def watched(pipelines: Mapping[str, Pipeline]) -> list[Pipeline]:
    return [each for each in pipelines.values() if not each.state.retired_ms]


def status_of(pipeline: Pipeline, now: int) -> Status:
    state, terms, watermark = pipeline.state, pipeline.terms, pipeline.watermark.ms
    breach, threshold = state.episodes.get("breach"), terms.threshold_ms
    return Status(
        pipeline.name,
        "no_contract"
        if not terms.promised
        else "no_data"
        if not watermark
        else "breach"
        if breach
        else "warning"
        if "warning" in state.episodes
        else "ok",
        None if threshold is None else threshold / MINUTE if threshold % MINUTE else threshold // MINUTE,
        max(now - watermark, 0) // MINUTE if watermark else None,
        breach is not None,
        state.runs.total.get(EMPTY, 0),
        watermark or None,
        terms.contract.owner,
        _current_cause(pipeline, breach) if breach else None,
        breach.held_by if breach else None,
    )


def _current_cause(pipeline: Pipeline, breach: Episode) -> Cause:
    """A run may have failed since the breach opened."""
    explained = breach.held_by == "upstream" and breach.cause == "upstream"
    return "upstream" if explained else diagnose(pipeline, pipeline.watermark)[0]


def on_call_order(rows: Iterable[Status]) -> list[Status]:
    """Breaching first, then the oldest data first. No data at all is older than any."""
    return sorted(rows, key=lambda row: (not row.in_breach, row.watermark_ms or 0, row.pipeline))


def partition_slis(totals: Mapping[int, int]) -> dict[str, Sli]:
    """From the number of verdicts with each code."""
    due = late = missing = bad = incorrect = incomplete = unsure_correct = unsure_complete = 0
    for code, count in totals.items():
        due += count
        if code:
            late += count * bool(code & LATE)
            missing += count * bool(code & MISSING)
            bad += count * bool(code & BAD)
            incorrect += count * bool(code & INCORRECT)
            incomplete += count * bool(code & INCOMPLETE)
            unsure_correct += count * bool(code & CORRECTNESS_UNKNOWN)
            unsure_complete += count * bool(code & COVERAGE_UNKNOWN)
    landed = due - missing
    return {
        "combined": Sli(due - bad, due),
        "freshness": Sli(due - late, due),
        "correctness": Sli(landed - incorrect, landed, unsure_correct),
        "coverage": Sli(landed - incomplete, landed, unsure_complete),
    }


def success_sli(totals: Mapping[int, int]) -> Sli:
    total = sum(totals.values())
    return Sli(total - totals.get(FAILED, 0), total)


def age_sli(watched_ms: int, stale_ms: int) -> Sli:
    """In minutes. Any staleness at all costs one, so that a breach never rounds to a perfect score."""
    total = max(watched_ms, 0) // MINUTE
    return Sli(max(total - -(-stale_ms // MINUTE), 0), total)


def open_breach_ms(pipeline: Pipeline, start_ms: int, end_ms: int) -> int:
    breach = pipeline.state.episodes.get("breach")
    return max(end_ms - max(breach.opened_ms, start_ms), 0) if breach else 0


def slis_of(pipeline: Pipeline, now: int, *, overall: bool = False) -> dict[str, Sli]:
    """Over the window that ends now, or over all that was ever counted."""
    state, terms = pipeline.state, pipeline.terms
    totals = (lambda tally: tally.total if tally else {}) if overall else window_totals
    slis = partition_slis(totals(state.verdicts)) if terms.schedule else {}
    slis["availability"] = success_sli(totals(state.runs))
    if terms.threshold_ms is not None:
        start = state.watched_ms if overall else max(state.watched_ms, now - terms.window_ms)
        stale = totals(state.spans).get(0, 0) + open_breach_ms(pipeline, start, now)
        if not overall and start > state.watched_ms and state.spans and state.spans.oldest_ms != NEVER:
            oldest = next(pipeline.spans.since(state.spans.oldest_ms))
            stale -= max(min(start, oldest.at_ms) - oldest.start_ms, 0)
        slis["age"] = age_sli(now - start, stale)
    if state.restores and state.restores.total:
        slis["durability"] = success_sli(totals(state.restores))
    return slis


def budget_of(pipeline: Pipeline, now: int) -> dict[str, Any] | None:
    terms = pipeline.terms
    if terms.target is None or terms.burn is None:
        return None
    allowed, spent = (
        float(budget.allowance(terms, terms.target, now // MINUTE * MINUTE)),
        budget.spent(pipeline),
    )
    exhausted, recent = pipeline.state.episodes.get("budget_exhausted"), pipeline.recent(terms.burn.depth)
    return {
        "target": float(terms.target),
        "allowed": allowed,
        "spent": spent,
        "remaining_ratio": 1 - spent / allowed if allowed else float(not spent),
        "exhausted_at_ms": exhausted.opened_ms if exhausted else None,
        "burn_rates": {
            str(each.partitions): terms.burn.rate(recent, each.partitions)
            for each in terms.burn.policy.windows
        },
    }
