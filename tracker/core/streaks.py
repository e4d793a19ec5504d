"""A streak: a pipeline's routine events in a row, kept beside its state until something needs to read that.

With thousands of pipelines, a pipeline's many small objects have left the processor's cache by its next
event, and fetching them costs more than the rules do. A streak is one object. It takes only events about
which no rule has anything to say, lets the timers pass that would find nothing, and is then settled into the
state in one go.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from tracker.core import breach
from tracker.core.pipeline import Pipeline
from tracker.core.schedule import Schedule
from tracker.core.state import FAILED, WROTE, Verdict
from tracker.core.terms import Terms
from tracker.core.timeline import encode
from tracker.core.timers import Timers
from tracker.core.watermark import landing_row, note_landing, run_row
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import NEVER

# All that a punctual landing's verdict depends on: `reconciled`, the shards, and whether it has no count.
Likeness = tuple[bool | None, int | None, bool]


class Step:
    """An expected partition, with the verdict that it gets if it lands as those before it did."""

    __slots__ = (
        "_way",
        "deadline_ms",
        "end_ms",
        "judged_ms",
        "likeness",
        "next",
        "span_ms",
        "start_ms",
        "verdict",
    )

    def __init__(
        self, start_ms: int, schedule: Schedule, delay_ms: int, likeness: Likeness, code: int
    ) -> None:
        partition = schedule.containing(start_ms)
        self.start_ms, self.end_ms, self.deadline_ms = start_ms, partition.end_ms, partition.deadline_ms
        self.judged_ms = partition.deadline_ms + delay_ms
        self.span_ms = self.judged_ms - start_ms
        self.likeness = likeness
        self.verdict = Verdict(start_ms, code, partition.deadline_ms)
        self.next: Step | None = None
        self._way = schedule, delay_ms, likeness, code

    def following(self) -> "Step":
        if self.next is None:
            schedule = self._way[0]
            self.next = step_at(schedule.following(schedule.containing(self.start_ms)).start_ms, *self._way)
        return self.next


# Shared by all pipelines on a schedule.
step_at = lru_cache(maxsize=4096)(Step)

# Nothing lands for it, and it is never judged.
NO_STEP: Final = Step.__new__(Step)
NO_STEP.start_ms = NO_STEP.judged_ms = NEVER


class Streak:
    __slots__ = (
        "awaited",
        "calm_until_ms",
        "cursor",
        "failed",
        "failed_ms",
        "first_judged",
        "first_run_ms",
        "highest_mark_ms",
        "landed_mark_ms",
        "landing_bytes",
        "landing_count",
        "landings",
        "lowest_mark_ms",
        "quiet_until_ms",
        "run_after_ms",
        "run_count",
        "run_mark_ms",
        "runs",
        "wrote_ms",
    )

    def __init__(self) -> None:
        # Encoded `RunRow`s and `LandingRow`s, one after another.
        self.runs, self.landings = bytearray(), bytearray()
        self.run_count = self.landing_count = 0
        # Of the last landing alone.
        self.landing_bytes = 0
        # The newest run's completion, which the next has to come after. NEVER while no runs are taken.
        self.run_after_ms = NEVER
        self.first_run_ms = 0
        # How many runs failed, when the newest of them did, and when the last one before it wrote.
        self.failed = self.failed_ms = self.wrote_ms = 0
        # The newest run's event time, the highest one before it, and the lowest that the timers allow for.
        self.run_mark_ms = self.highest_mark_ms = self.lowest_mark_ms = 0
        self.landed_mark_ms = 0
        # The next partition to land, the next to be judged, and the first that the state has no verdict for.
        self.awaited = self.cursor = self.first_judged = NO_STEP
        # When a rule needs a look that a streak cannot answer for, and when that or the breach rule does.
        self.quiet_until_ms = self.calm_until_ms = 0

    def time(self, breach_ms: int, others_ms: int) -> None:
        self.quiet_until_ms = others_ms
        self.calm_until_ms = breach_ms if breach_ms < others_ms else others_ms

    def add_failure(self, run: Run) -> None:
        if self.run_after_ms != self.failed_ms:
            self.wrote_ms = self.run_after_ms
        self.runs += encode(run_row(run))
        self.run_after_ms = self.failed_ms = run.completed_ms
        self.run_count += 1
        self.failed += 1

    def has(self, event: Run | Landing | Observation, terms: Terms) -> bool:
        """Whether this very event was taken before, so that it would change nothing."""
        if isinstance(event, Run):
            return encode(run_row(event)) in self.runs
        return isinstance(event, Landing) and encode(landing_row(event, terms)) in self.landings

    def lets_mark_fall_to(self, mark_ms: int) -> bool:
        if self.run_mark_ms > self.highest_mark_ms and mark_ms >= self.lowest_mark_ms:
            self.highest_mark_ms = self.run_mark_ms
        return mark_ms >= self.lowest_mark_ms

    def stays_calm(self, pipeline: Pipeline, now: int) -> bool:
        """`calm_until_ms` has come. True if only the breach rule was due, and the streak has moved it on."""
        if now >= self.quiet_until_ms:
            return False
        mark = self.run_mark_ms if self.run_mark_ms > self.landed_mark_ms else self.landed_mark_ms
        self.time(breach.next_look(pipeline.terms, mark, now), self.quiet_until_ms)
        pipeline.timed_mark_ms, self.lowest_mark_ms = mark, self.run_mark_ms
        return now < self.calm_until_ms

    def settle(self, pipeline: Pipeline) -> None:
        """Leave the state as the rules would have, and take nothing more."""
        self.empty_into(pipeline)
        pipeline.streak = None
        self.awaited = self.cursor = self.first_judged = NO_STEP

    def empty_into(self, pipeline: Pipeline) -> None:
        """Bring the state up to date. Landings may still follow."""
        if self.run_count:
            self._settle_runs(pipeline)
        if self.landing_count:
            landings = pipeline.landings
            landings.append_packed(self.landings, self.landing_count, self.landing_bytes)
            note_landing(pipeline.marks, landings.tail[-1])
            self.landings, self.landing_count = bytearray(), 0
        if self.first_judged is not self.cursor:
            self._settle_verdicts(pipeline)
        self.run_after_ms, self.first_judged = NEVER, self.cursor

    def _settle_runs(self, pipeline: Pipeline) -> None:
        pipeline.runs.extend(self.runs, self.run_count, self.first_run_ms, self.run_after_ms)
        total, marks = pipeline.run_tally.total, pipeline.marks
        if wrote := self.run_count - self.failed:
            total[WROTE] = total.get(WROTE, 0) + wrote
            marks.latest_at = self.wrote_ms if self.run_after_ms == self.failed_ms else self.run_after_ms
            marks.latest = self.run_mark_ms
            marks.highest = max(marks.highest, self.highest_mark_ms, self.run_mark_ms)
        if self.failed:
            total[FAILED] = total.get(FAILED, 0) + self.failed
        self.runs = bytearray()
        self.run_count = self.failed = self.failed_ms = self.highest_mark_ms = 0

    def _settle_verdicts(self, pipeline: Pipeline) -> None:
        step, end, verdicts = self.first_judged, self.cursor, []
        while step is not end:
            verdicts.append(step.verdict)
            step = step.next or step.following()
        ledger = pipeline.verdicts
        ledger.tail += verdicts
        ledger.count(verdicts[0], len(verdicts))
        pipeline.progress.next_start_ms = end.start_ms
        if "burn_rate" in pipeline.state.episodes:
            pipeline.progress.burning_for += len(verdicts)
        if pipeline.recent_verdicts and pipeline.terms.burn:
            pipeline.recent_verdicts = pipeline.terms.burn.push(
                pipeline.recent_verdicts, False, len(verdicts)
            )


def not_postponed(timers: Timers, now: int) -> Iterator[Pipeline]:
    """Of the pipelines of the next timer, those that need the rules. The others' timers are set again."""
    due, waiting = timers.next_ms, timers.take_next()
    # Most of them move to one and the same time.
    shared_ms, sharing = 0, waiting
    for pipeline in waiting:
        if pipeline.due_ms != due:
            continue
        streak = pipeline.streak
        if streak and (now < streak.calm_until_ms or streak.stays_calm(pipeline, now)):
            step = streak.cursor
            while now >= step.judged_ms and step is not streak.awaited:
                step = streak.cursor = step.next or step.following()
            later = step.judged_ms if step.judged_ms < streak.calm_until_ms else streak.calm_until_ms
            if now < later:
                if later != shared_ms:
                    shared_ms, sharing = later, timers.waiting_for(later)
                sharing.append(pipeline)
                pipeline.due_ms = later
                continue
        pipeline.due_ms = NEVER
        yield pipeline
