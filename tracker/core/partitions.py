"""Judges each expected partition when it is due, and again when evidence about it arrives late.

A cursor walks the schedule, `report_delay` behind the clock. A verdict keeps the deadline that it was given,
and only new evidence about that partition changes it, so editing a contract does not rewrite the past.
"""

from operator import attrgetter

from tracker.core import budget, partition_alerts
from tracker.core.clock import IMPORTED_MS
from tracker.core.episodes import Episodes
from tracker.core.pipeline import Pipeline
from tracker.core.schedule import Partition, Schedule
from tracker.core.state import BAD, LandingRow, Verdict
from tracker.core.verdicts import judge
from tracker.model.times import DAY, HOUR, NEVER, WEEK

_start = attrgetter("at_ms")


def review(pipeline: Pipeline, alerts: Episodes, now: int) -> int:
    delay, progress = pipeline.terms.report_delay_ms, pipeline.progress
    if progress.waiting_since_ms or now - alerts.clock.import_seen_ms < IMPORTED_MS:
        schedule = pipeline.terms.schedule
        assert schedule is not None
        # While history is being imported, a partition that seems long overdue is probably in the next batch.
        progress.waiting_since_ms = progress.waiting_since_ms or now
        until = alerts.clock.import_ends_ms(progress.waiting_since_ms)
        if now < until and _has_arrears(pipeline, schedule, now - delay - IMPORTED_MS):
            return until
        progress.waiting_since_ms = 0
    return judge_due(pipeline, alerts, now - delay) + delay


def judge_due(pipeline: Pipeline, alerts: Episodes, until_ms: int) -> int:
    """Bring the verdicts and their window up to this time. Gives the next time at which either changes."""
    terms, progress = pipeline.terms, pipeline.progress
    schedule, origin = terms.schedule, terms.since_ms or progress.first_landed_ms
    if schedule is None or not origin:
        return NEVER
    if origin != progress.origin_ms or schedule.grid != progress.grid:
        _place_cursor(pipeline, alerts, schedule, origin, until_ms)
    partition = schedule.containing(progress.next_start_ms)
    if not partition.expected:
        partition = schedule.following(partition)
    while partition.deadline_ms <= until_ms:
        _judge_next(pipeline, alerts, partition)
        partition = schedule.following(partition)
        progress.next_start_ms = partition.start_ms
    leaves_ms = pipeline.verdicts.tally.oldest_ms + terms.window_ms
    if leaves_ms < partition.deadline_ms:
        leaves_ms = budget.next_leaving_ms(pipeline, alerts.clock)
    if leaves_ms <= until_ms or "budget_exhausted" in pipeline.state.episodes:
        pipeline.verdicts.expire(until_ms - terms.window_ms)
        budget.check_budget(pipeline, alerts, until_ms, until_ms)
        leaves_ms = budget.next_leaving_ms(pipeline, alerts.clock)
    return leaves_ms if leaves_ms < partition.deadline_ms else partition.deadline_ms


def revise(pipeline: Pipeline, alerts: Episodes, evidence: LandingRow) -> None:
    """A version arrived of a partition that the cursor has passed."""
    schedule = pipeline.terms.schedule
    assert schedule is not None
    _judge_again(pipeline, alerts, schedule.containing(evidence.at_ms), evidence.landed_ms)
    if pipeline.terms.volume_ratio:
        # It is also the baseline of the same local time a week on, which a clock change can move or double.
        week_on = evidence.at_ms + WEEK
        starts = {schedule.containing(week_on + hours * HOUR).start_ms for hours in (-1, 0, 1)}
        for later in map(schedule.containing, sorted(starts)):
            if later.baseline_ms == evidence.at_ms and pipeline.verdicts.at(later.start_ms):
                _judge_again(pipeline, alerts, later, evidence.landed_ms)


def _has_arrears(pipeline: Pipeline, schedule: Schedule, long_ago_ms: int) -> bool:
    progress = pipeline.progress
    origin = pipeline.terms.since_ms or progress.first_landed_ms
    if origin != progress.origin_ms:
        return origin < long_ago_ms
    return origin > 0 and schedule.containing(progress.next_start_ms).deadline_ms < long_ago_ms


def _counted_from(pipeline: Pipeline) -> int:
    """A partition that was due earlier belongs to an initial load, even if it landed."""
    return pipeline.terms.since_ms or pipeline.progress.origin_ms - DAY


def _place_cursor(
    pipeline: Pipeline, alerts: Episodes, schedule: Schedule, origin: int, until_ms: int
) -> None:
    progress, clock = pipeline.progress, alerts.clock
    old_origin, progress.origin_ms = progress.origin_ms, origin
    kept_from = clock.present - clock.retention_ms if pipeline.terms.since_ms else clock.cutoff_ms
    earliest = max(_counted_from(pipeline), kept_from, clock.known_from_ms)
    first = schedule.first_due_from(earliest)
    if progress.grid not in ("", schedule.grid):
        # What was delivered under another schedule cannot be expected under this one.
        first = schedule.first_due_from(max(earliest, until_ms + 1))
        judged = pipeline.verdicts.tail
        while judged and first.start_ms <= judged[-1].at_ms:
            first = schedule.following(first)
        progress.next_start_ms = 0
    elif origin < old_origin:
        for partition in schedule.due_between(earliest - 1, old_origin):
            if partition.start_ms < progress.next_start_ms and not pipeline.verdicts.at(partition.start_ms):
                _judge_again(pipeline, alerts, partition, origin)
    elif not progress.next_start_ms:
        # Before the origin only what landed counts, so there is no need to look for each partition.
        landed = next(pipeline.landings.since(first.start_ms), None)
        expected = schedule.first_due_from(max(earliest, min(origin, until_ms) + 1))
        if landed and landed.at_ms < expected.start_ms:
            expected = schedule.containing(landed.at_ms)
        first = expected
    progress.grid = schedule.grid
    progress.next_start_ms = max(progress.next_start_ms, first.start_ms)


def _is_counted(
    pipeline: Pipeline, alerts: Episodes, partition: Partition, versions: list[LandingRow]
) -> bool:
    deadline = partition.deadline_ms
    if not partition.expected or deadline <= alerts.clock.known_from_ms:
        return False
    if deadline > pipeline.progress.origin_ms:
        return True
    return deadline >= _counted_from(pipeline) and any(not version.backfill for version in versions)


def _baseline(pipeline: Pipeline, partition: Partition) -> int | None:
    versions = pipeline.landings.at(partition.baseline_ms)
    return versions[-1].rows if versions else None


def _judge_next(pipeline: Pipeline, alerts: Episodes, partition: Partition) -> None:
    terms, ledger, deadline = pipeline.terms, pipeline.verdicts, partition.deadline_ms
    versions = pipeline.landings.at(partition.start_ms)
    if not _is_counted(pipeline, alerts, partition, versions):
        return
    baseline = _baseline(pipeline, partition) if terms.volume_ratio else None
    verdict = Verdict(partition.start_ms, judge(versions, deadline, baseline, terms), deadline)
    bad = verdict.code & BAD != 0
    if terms.burn and (bad or pipeline.recent_verdicts != 0):
        pipeline.recent_verdicts = terms.burn.push(pipeline.recent(terms.burn.depth), bad)
    ledger.tail.append(verdict)
    ledger.count(verdict)
    if bad or "burn_rate" in pipeline.state.episodes:
        known_ms = max(deadline + terms.report_delay_ms, pipeline.progress.origin_ms)
        if bad:
            partition_alerts.announce(pipeline, alerts, verdict, None, versions, baseline, known_ms)
        budget.after_verdict(pipeline, alerts, verdict, known_ms)


def _judge_again(pipeline: Pipeline, alerts: Episodes, partition: Partition, evidence_ms: int) -> None:
    versions, ledger = pipeline.landings.at(partition.start_ms), pipeline.verdicts
    old = next(iter(ledger.at(partition.start_ms)), None)
    if old is None and not _is_counted(pipeline, alerts, partition, versions):
        return
    deadline = old.deadline_ms if old else partition.deadline_ms
    baseline = _baseline(pipeline, partition) if pipeline.terms.volume_ratio else None
    code = judge(versions, deadline, baseline, pipeline.terms)
    verdict = Verdict(partition.start_ms, code, deadline, old.revisions + 1 if old else 0)
    ledger.record(verdict, _start, lambda *_: True)
    evidence_ms = max(evidence_ms, deadline)
    partition_alerts.announce(pipeline, alerts, verdict, old, versions, baseline, evidence_ms)
    if old is None or bool(old.code & BAD) != bool(code & BAD):
        pipeline.recent_verdicts = None
        budget.after_revision(pipeline, alerts, verdict, evidence_ms)
