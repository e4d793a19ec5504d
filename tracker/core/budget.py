"""The error budget of a pipeline's partitions, and the alerts on how fast it burns."""

from fractions import Fraction
from functools import lru_cache

from tracker.core.burn import bad_among
from tracker.core.clock import Clock
from tracker.core.episodes import Episodes, Problem
from tracker.core.pipeline import Pipeline
from tracker.core.state import BAD, Verdict
from tracker.core.terms import Terms
from tracker.model.times import MINUTE, format_duration, format_time


def allowance(terms: Terms, target: Fraction, until_ms: int) -> Fraction:
    """How many partitions of the full window that ends here may be bad."""
    assert terms.schedule is not None
    return _share(*target.as_integer_ratio(), terms.schedule.count_due(until_ms - terms.window_ms, until_ms))


@lru_cache(maxsize=256)
def _share(good: int, out_of: int, partitions: int) -> Fraction:
    return Fraction((out_of - good) * partitions, out_of)


def spent(pipeline: Pipeline) -> int:
    tally, bad = pipeline.state.verdicts, 0
    if tally is not None:
        for code, count in tally.total.items():
            if code & BAD:
                bad += count - tally.expired.get(code, 0)
    return bad


def next_leaving_ms(pipeline: Pipeline, clock: Clock) -> int:
    """When a verdict next has to leave the window. In a hurry that waits until it can change an alert."""
    terms, ledger = pipeline.terms, pipeline.verdicts
    leaves_ms = ledger.tally.oldest_ms + terms.window_ms
    put_off_ms = clock.hurried_until_ms - terms.report_delay_ms
    if put_off_ms <= leaves_ms:
        return leaves_ms
    if "budget_exhausted" not in pipeline.state.episodes:
        return put_off_ms if is_surely_left(pipeline) else leaves_ms
    if terms.steady_partitions:
        for verdict in ledger.since(ledger.tally.expired_until_ms + 1):
            if verdict.code & BAD:
                return min(verdict.deadline_ms + terms.window_ms, put_off_ms)
    return leaves_ms


def is_surely_left(pipeline: Pipeline) -> bool:
    """Whether some of the budget is left, however far the window may have moved."""
    terms = pipeline.terms
    if terms.target is None or "budget_exhausted" in pipeline.state.episodes:
        return terms.target is None
    return spent(pipeline) <= _share(*terms.target.as_integer_ratio(), terms.steady_partitions)


def after_verdict(pipeline: Pipeline, alerts: Episodes, verdict: Verdict, evidence_ms: int) -> None:
    pipeline.progress.burning_for += 1
    _check_burn(pipeline, alerts, verdict, verdict.deadline_ms, evidence_ms)
    if verdict.code & BAD and not is_surely_left(pipeline):
        pipeline.verdicts.expire(verdict.deadline_ms - pipeline.terms.window_ms)
        check_budget(pipeline, alerts, verdict.deadline_ms, evidence_ms)


def after_revision(pipeline: Pipeline, alerts: Episodes, verdict: Verdict, evidence_ms: int) -> None:
    _check_burn(pipeline, alerts, verdict, evidence_ms, evidence_ms)
    if not is_surely_left(pipeline):
        # The window may be lagging. The timers of this very instant come after its events.
        terms = pipeline.terms
        pipeline.verdicts.expire(alerts.clock.now - 1 - terms.report_delay_ms - terms.window_ms)
        check_budget(pipeline, alerts, evidence_ms, evidence_ms)


def check_budget(pipeline: Pipeline, alerts: Episodes, at_ms: int, evidence_ms: int) -> None:
    terms, is_open = pipeline.terms, "budget_exhausted" in pipeline.state.episodes
    bad = spent(pipeline)
    if terms.target is None or not (bad or is_open):
        return
    allowed = allowance(terms, terms.target, at_ms // MINUTE * MINUTE)
    if bad <= allowed:
        summary = f"{pipeline.name} is within its error budget again."
        alerts.resolve(pipeline, "budget_exhausted", at_ms, summary, spent=bad)
    elif not is_open:
        summary = (
            f"{pipeline.name} has spent its error budget: {bad} bad in {format_duration(terms.window_ms)},"
            f" where a target of {float(terms.target * 100):g}% allows {float(allowed):g} partitions."
        )
        details = {"target": float(terms.target), "allowed": float(allowed), "spent": bad}
        alerts.open(pipeline, Problem("budget_exhausted", at_ms, summary, details, evidence_ms=evidence_ms))


def _check_burn(pipeline: Pipeline, alerts: Episodes, verdict: Verdict, at_ms: int, evidence_ms: int) -> None:
    rule, progress = pipeline.terms.burn, pipeline.progress
    if rule is None or pipeline.terms.pages_per_incident:
        return
    recent, episode = pipeline.recent(rule.depth), pipeline.state.episodes.get("burn_rate")
    if episode is not None:
        disproved = verdict.revisions and not verdict.code & BAD and not rule.tripped(recent)
        if disproved or rule.is_over(recent, progress.burning_for):
            alerts.resolve(pipeline, "burn_rate", at_ms, f"{pipeline.name} has stopped burning its budget.")
    elif window := rule.tripped(recent):
        progress.burning_for = 0
        bad, rate = bad_among(recent, window), rule.rate(recent, window)
        partition = format_time(verdict.at_ms, pipeline.terms.workdays.zone)
        summary = (
            f"{pipeline.name} is burning its error budget {rate:.1f} times too fast:"
            f" {bad} of its last {window} partitions are bad, as of {partition}."
        )
        details = {
            "window": window,
            "bad": bad,
            "burn_rate": round(rate, 2),
            "partition": partition,
            "partition_start_ms": verdict.at_ms,
        }
        alerts.open(pipeline, Problem("burn_rate", at_ms, summary, details, evidence_ms=evidence_ms))
