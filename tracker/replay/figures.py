"""A pipeline's figures for a range of time, from its stored history. Reading them changes nothing.

A range is (since, until]: it holds the partitions that were due, and the runs that completed, in it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import takewhile
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from tracker.core.ledger import Ledger, window_totals
from tracker.core.pipeline import Pipeline
from tracker.core.state import BAD, EMPTY, INCOMPLETE, INCORRECT, LATE, MISSING, Verdict
from tracker.core.verdicts import INCIDENT_GAP_MS
from tracker.core.views import Sli, age_sli, partition_slis, status_of, success_sli
from tracker.model.alerts import Cause
from tracker.model.sentences import describe
from tracker.model.times import MINUTE
from tracker.replay.policies import Judged, Outcome, due_between

Fault = Literal["missing", "late", "incorrect", "incomplete"]

_code = attrgetter("code")


class Cell(Struct, gc=False):
    """One partition of the grid. It is good if it has no faults; `missing` never comes with `late`."""

    start_ms: int
    deadline_ms: int
    faults: tuple[Fault, ...]


class Incident(Struct, gc=False):
    """From the start of its first bad partition to the end of its last."""

    start_ms: int
    end_ms: int
    bad_partitions: int
    faults: dict[Fault, int]


class Breach(Struct, gc=False):
    start_ms: int
    # None while it is open.
    end_ms: int | None
    cause: Cause | None


class Budget(Struct, gc=False):
    """The range as one budget period."""

    target: float
    allowed: float
    spent: int
    remaining_ratio: float
    exhausted_at_ms: int | None
    pages: int
    # Steps of (time, bad partitions still allowed): the start, then one for each bad partition.
    burn_down: list[tuple[int, float]]


class Figures(Struct):
    since_ms: int
    until_ms: int
    # As far as they apply: combined, freshness, correctness, coverage, availability (which is the success
    # flag's figure), age and durability.
    slis: dict[str, Sli]
    silent_success_runs: int
    budget: Budget | None
    incidents: list[Incident]
    breaches: list[Breach]

    @property
    def lowest_ratio(self) -> float:
        return min((sli.good / sli.total for sli in self.slis.values() if sli.total), default=1)


class Report(Figures, omit_defaults=True):
    """Its own figures are the window's. `targets` and `grid` cover `overall` where there is one."""

    pipeline: str
    owner: str | None
    timezone: str
    promise: str
    overall: Figures | None = None
    targets: list[Outcome] = []
    grid: list[Cell] = []
    # Set if the range reaches back beyond a running tracker's retention, which begins here.
    kept_from_ms: int | None = None


def report_of(
    pipeline: Pipeline,
    until_ms: int,
    *,
    since_ms: int | None = None,
    period_end_ms: int | None = None,
    known_from_ms: int = 0,
    overall: bool = False,
    targets: Sequence[Fraction] = (),
    grid: bool = False,
) -> Report:
    """The figures for (since, until], by default the contract's window.

    The budget is that of the whole period, even if that ends later (a month in progress) or begins before
    `known_from_ms`, up to which nothing is counted. `overall` adds the figures of all that is known.
    """
    terms, contract = pipeline.terms, pipeline.terms.contract
    since = until_ms - terms.window_ms if since_ms is None else since_ms
    counted_from = max(since, known_from_ms)
    widest = known_from_ms if overall else counted_from
    judged = Judged(_verdicts(pipeline, widest), terms)
    window = _figures(pipeline, judged, counted_from, until_ms, (since, period_end_ms or until_ms))
    promise = describe(contract) if terms.promised else "No contract."
    report = Report(
        **asdict(window),
        pipeline=pipeline.name,
        owner=contract.owner,
        timezone=contract.timezone,
        promise=promise,
    )
    if overall:
        first_due = judged.verdicts[0].deadline_ms if judged.verdicts else until_ms
        begin = max(known_from_ms, min(pipeline.state.watched_ms, first_due) - 1)
        report.overall = (
            window
            if begin >= counted_from
            else _figures(pipeline, judged, begin, until_ms, (begin, until_ms))
        )
    report.targets = judged.compare(targets, widest, until_ms) if targets else []
    if grid:
        report.grid = [
            Cell(each.at_ms, each.deadline_ms, faults_of(each.code))
            for each in due_between(judged.verdicts, widest, until_ms)
        ]
    return report


def shown_ratio(sli: Sli) -> float:
    """A score that is not perfect must not round to 100.00%."""
    return 1 if sli.good == sli.total else min(sli.good / sli.total, 0.9999)


def faults_of(code: int) -> tuple[Fault, ...]:
    if not code & BAD:
        return ()
    if code & MISSING:
        return ("missing",)
    bits: dict[Fault, int] = {"late": LATE, "incorrect": INCORRECT, "incomplete": INCOMPLETE}
    return tuple(fault for fault, bit in bits.items() if code & bit)


def add_slis(figures: Iterable[Figures]) -> dict[str, Sli]:
    """Several pipelines as one."""
    sums: dict[str, Sli] = {}
    for each in figures:
        for name, sli in each.slis.items():
            so_far = sums.get(name) or Sli(0, 0)
            sums[name] = Sli(so_far.good + sli.good, so_far.total + sli.total, so_far.unknown + sli.unknown)
    return sums


def _verdicts(pipeline: Pipeline, since_ms: int) -> list[Verdict]:
    """Those due after this time, and as many earlier ones as can bear on the pages after it."""
    if pipeline.state.verdicts is None:
        return []
    promise, earlier, good_in_a_row = pipeline.terms.contract.partitions, [], 0
    burn = promise.burn if promise else None
    memory = max(burn.resolve_after, *(max(w.partitions, w.short or 0) for w in burn.windows)) if burn else 1
    for verdict in pipeline.verdicts.before(since_ms):
        earlier.append(verdict)
        good_in_a_row = 0 if verdict.code & BAD or verdict.deadline_ms > since_ms else good_in_a_row + 1
        if good_in_a_row >= memory and verdict.at_ms < earlier[-good_in_a_row].at_ms - INCIDENT_GAP_MS:
            break
    return [*reversed(earlier), *pipeline.verdicts.since(since_ms)]


def _figures(
    pipeline: Pipeline, judged: Judged, since_ms: int, until_ms: int, period: tuple[int, int]
) -> Figures:
    state, terms = pipeline.state, pipeline.terms
    verdicts = due_between(judged.verdicts, since_ms, until_ms)
    slis = partition_slis(Counter(map(_code, verdicts))) if terms.schedule or verdicts else {}
    runs = _count_codes(pipeline.runs, since_ms, until_ms) if state.runs.total else {}
    slis["availability"] = success_sli(runs)
    breaches = _breaches(pipeline, since_ms, until_ms)
    if terms.threshold_ms is not None or breaches:
        start = max(since_ms, state.watched_ms)
        stale = (min(each.end_ms or until_ms, until_ms) - max(each.start_ms, start) for each in breaches)
        slis["age"] = age_sli(until_ms - start, sum(max(each, 0) for each in stale))
    if state.restores and state.restores.total:
        slis["durability"] = success_sli(_count_codes(pipeline.restores, since_ms, until_ms))
    incidents = [_incident(pipeline, each) for each in judged.incidents_between(since_ms, until_ms)]
    budget = _budget(judged, since_ms, until_ms, period)
    return Figures(since_ms, until_ms, slis, runs.get(EMPTY, 0), budget, incidents, breaches)


def _count_codes(ledger: Ledger[Any], since_ms: int, until_ms: int) -> dict[int, int]:
    tally, rows = ledger.tally, ledger.since(since_ms + 1)
    if (newest := next(ledger.before(), None)) and newest.at_ms > until_ms:
        rows = takewhile(lambda row: row.at_ms <= until_ms, rows)
    elif tally.expired_until_ms <= since_ms < tally.oldest_ms:
        # Just the rows of the window, whose totals are kept.
        return window_totals(tally)
    return Counter(map(_code, rows))


def _breaches(pipeline: Pipeline, since_ms: int, until_ms: int) -> list[Breach]:
    spans = pipeline.spans.since(since_ms + 1) if pipeline.state.spans else ()
    found = [Breach(span.start_ms, span.at_ms, span.cause) for span in spans]
    if episode := pipeline.state.episodes.get("breach"):
        start = max(episode.opened_ms, pipeline.state.watched_ms)
        found.append(Breach(start, None, status_of(pipeline, until_ms).cause))
    return [each for each in found if each.start_ms <= until_ms]


def _incident(pipeline: Pipeline, bad: list[Verdict]) -> Incident:
    schedule, last = pipeline.terms.schedule, bad[-1]
    end = schedule.containing(last.at_ms).end_ms if schedule else last.deadline_ms
    faults = Counter(fault for each in bad for fault in faults_of(each.code))
    return Incident(bad[0].at_ms, end, len(bad), dict(faults))


def _budget(judged: Judged, since_ms: int, until_ms: int, period: tuple[int, int]) -> Budget | None:
    target, schedule = judged.terms.target, judged.terms.schedule
    if target is None or schedule is None:
        return None
    allowed = (1 - target) * schedule.count_due(*(each // MINUTE * MINUTE for each in period))
    bad = [each.deadline_ms for each in due_between(judged.bad, since_ms, until_ms)]
    whole = float(allowed)
    return Budget(
        float(target),
        whole,
        len(bad),
        1 - len(bad) / whole if allowed else float(not bad),
        bad[int(allowed)] if len(bad) > allowed else None,
        len(due_between(judged.pages(judged.policy_for(target), target), since_ms, until_ms)),
        [(at, round(whole - spent, 6)) for spent, at in enumerate([since_ms, *bad])],
    )
