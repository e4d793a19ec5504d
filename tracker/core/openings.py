"""When a streak may begin. The tests are narrow on purpose: whatever fails one only goes to the rules."""

from tracker.core import breach, budget, partitions
from tracker.core.clock import Clock
from tracker.core.pipeline import Pipeline
from tracker.core.reviews import Rule
from tracker.core.state import BAD
from tracker.core.streaks import Step, Streak, step_at
from tracker.core.verdicts import judge
from tracker.core.watermark import landing_row
from tracker.model.events import Landing, Run
from tracker.model.times import NEVER

# Partitions that have landed and are not yet due, each of which an opening has to judge.
_MOST_PARTITIONS_AHEAD = 8
_MOST_GOOD_AWAITED = 48


def may_begin(pipeline: Pipeline) -> bool:
    """Its next event can end no episode, and it has a watermark that comes from its events alone."""
    return not (
        pipeline.watchful
        or pipeline.timed_mark_ms == NEVER
        or pipeline.terms.probed
        or pipeline.marks.observed
    )


def open_for_runs(pipeline: Pipeline, streak: Streak, run: Run) -> None:
    """A run that completes after every other is no duplicate, and lies inside the window if they do."""
    if pipeline.streak is None:
        _begin(pipeline, streak)
        streak.time(*_due_times(pipeline, None))
    tally = pipeline.run_tally
    streak.first_run_ms = run.completed_ms
    streak.run_after_ms = tally.newest_ms if tally.newest_ms > tally.oldest_ms else tally.oldest_ms


def open_for_landings(pipeline: Pipeline, streak: Streak, landing: Landing, clock: Clock) -> None:
    """For good ones like this, each the first version of the next partition."""
    state, terms, progress = pipeline.state, pipeline.terms, pipeline.progress
    schedule, episodes = terms.schedule, state.episodes
    if not (schedule and state.verdicts and state.landings) or terms.volume_ratio:
        return
    if state.verdicts.oldest_ms == NEVER or progress.waiting_since_ms:
        return
    # Where the allowance varies, any deadline can end this episode.
    if "budget_exhausted" in episodes and not terms.steady_partitions:
        return
    if progress.grid != schedule.grid or progress.origin_ms != (terms.since_ms or progress.first_landed_ms):
        return
    row, partition = landing_row(landing, terms), schedule.containing(progress.next_start_ms)
    if row.at_ms <= state.landings[-1].at_ms or not 0 < progress.first_landed_ms <= row.watermark_ms:
        return
    if not partition.expected or partition.deadline_ms <= max(progress.origin_ms, clock.known_from_ms):
        return
    code, likeness = judge([row], NEVER, None, terms), (row.reconciled, row.shards, row.rows is None)
    cursor = awaited = step_at(partition.start_ms, schedule, terms.report_delay_ms, likeness, code)
    for _ in range(_MOST_PARTITIONS_AHEAD):
        if awaited.start_ms >= row.at_ms:
            break
        if judge(pipeline.landings.at(awaited.start_ms), awaited.deadline_ms, None, terms) != code:
            return
        awaited = awaited.following()
    # The streak answers for the deadlines, but not for verdicts that leave the window.
    until = budget.next_leaving_ms(pipeline, clock) + terms.report_delay_ms
    if "burn_rate" in episodes:
        until = min(until, _end_of_burning(pipeline, cursor).judged_ms)
    if code & BAD or awaited.start_ms != row.at_ms or until <= awaited.judged_ms:
        return
    if pipeline.streak is None:
        _begin(pipeline, streak)
    breach_ms, others_ms = _due_times(pipeline, partitions.review)
    streak.time(breach_ms, until if until < others_ms else others_ms)
    streak.first_judged, streak.cursor, streak.awaited = cursor, cursor, awaited


def _begin(pipeline: Pipeline, streak: Streak) -> None:
    streak.run_mark_ms = streak.lowest_mark_ms = pipeline.timed_mark_ms
    streak.landed_mark_ms = pipeline.marks.landed
    pipeline.streak = streak


def _due_times(pipeline: Pipeline, answered: Rule | None) -> tuple[int, int]:
    """The breach rule's, and the earliest of the others'."""
    breach_ms, others_ms = NEVER, pipeline.episodes_due_ms if pipeline.state.episodes else NEVER
    for position, rule in enumerate(pipeline.terms.rules):
        if rule is breach.review:
            breach_ms = pipeline.due_by_rule[position]
        elif rule is not answered and pipeline.due_by_rule[position] < others_ms:
            others_ms = pipeline.due_by_rule[position]
    return breach_ms, others_ms


def _end_of_burning(pipeline: Pipeline, step: Step) -> Step:
    """No good verdict before this one's ends the burn-rate episode."""
    rule, burning_for = pipeline.terms.burn, pipeline.progress.burning_for
    if rule is None:
        return step
    for _ in range(min(rule.good_needed(pipeline.recent(rule.depth), burning_for), _MOST_GOOD_AWAITED) - 1):
        step = step.next or step.following()
    return step
