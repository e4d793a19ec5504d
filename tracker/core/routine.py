"""The hot loop: moves the clock through a batch, and adds its routine events to their pipelines' streaks.

Nearly every event is prompt, newer than all before it, and of a pipeline with nothing open. Whatever is not
goes to the rules, which would give a routine event the same treatment, only slower.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from tracker.core import feeds, openings
from tracker.core.clock import IMPORTED_MS, Clock
from tracker.core.lineage import Graph
from tracker.core.pipeline import Pipeline
from tracker.core.reviews import Reviews
from tracker.core.roster import Roster
from tracker.core.state import WROTE
from tracker.core.streaks import NO_STEP, Streak
from tracker.core.timeline import BLOCK_ROWS, encode
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import MINUTE, NEVER

# Neither ever takes an event. The second stands for the pipelines of other workers.
_NONE, _ELSEWHERE = Streak(), Streak()
# They become one block, which a run that is out of order has to unpack.
_MOST_RUNS = 64
_FEED_OF: dict[type, str] = {Run: feeds.RUNS, Observation: feeds.RUNS, Landing: feeds.LANDINGS}


class Routine:
    def __init__(
        self, clock: Clock, reviews: Reviews, roster: Roster, graph: Graph, heard: feeds.Feeds
    ) -> None:
        self._clock = clock
        self._reviews = reviews
        self._roster = roster
        self._routes = roster.routes
        self._graph = graph
        self._feeds = heard
        self._hear_from = dict.fromkeys((feeds.RUNS, feeds.LANDINGS), 0 if clock.wall else NEVER)
        # By the name in the events. A streak is used again after it was settled.
        self._streaks: dict[str, Streak] = {}
        self._begun: set[Pipeline] = set()

    def settle(self) -> None:
        """Bring the state of every pipeline up to date."""
        for pipeline in self._begun:
            pipeline.settle()
        self._begun.clear()

    def take_changed(self) -> list[Pipeline]:
        """For a checkpoint. In a backlog, streaks of landings go on, since they are slow to begin."""
        going_on = []
        for pipeline in self._begun if self._clock.behind else ():
            if pipeline.streak and pipeline.streak.landing_count:
                pipeline.streak.empty_into(pipeline)
                going_on.append(pipeline)
        self._begun.difference_update(going_on)
        self.settle()
        changed = self._reviews.take_changed()
        self._begun.update(going_on)
        for pipeline in going_on:
            self._reviews.note_change(pipeline)
        return changed

    def forget_names(self) -> None:
        self.settle()
        self._streaks.clear()

    def unusual(self, arriving: Iterable[tuple[Any, int]]) -> Iterator[tuple[Any, int]]:
        """The inputs that need the rules, each with the clock at its arrival and the earlier timers fired."""
        clock, timers, find = self._clock, self._reviews.timers, self._streaks.get
        upstreams, is_upstream = self._graph.copies.data, self._graph.is_upstream
        earliest, retention = -MINUTE, clock.retention_ms
        # Until then no timer is due, and the feed has been heard.
        runs_until = landings_until = arrival = -1
        for event, arrival in arriving:
            if type(event) is Run:
                if arrival > runs_until:
                    runs_until, landings_until = self._move_clock(event, arrival)
                streak, at, mark = find(event.pipeline, _NONE), event.completed_ms, event.max_event_time_ms
                if not (earliest <= arrival - at <= IMPORTED_MS or self._note_import(at, arrival)):
                    pass
                elif streak is _ELSEWHERE:
                    if not (upstreams and is_upstream(event.pipeline)):
                        continue
                elif event.status != "success":
                    if at > streak.run_after_ms or at > (streak := self._open(event, streak)).run_after_ms:
                        streak.add_failure(event)
                        if streak.run_count >= _MOST_RUNS:
                            self._end(event.pipeline)
                        continue
                elif (
                    mark
                    and mark <= at
                    and event.rows_written != 0
                    and not event.backfill
                    and (at > streak.run_after_ms or at > (streak := self._open(event, streak)).run_after_ms)
                    and (mark >= streak.run_mark_ms or streak.lets_mark_fall_to(mark))
                ):
                    # A `RunRow`, without the cost of making one.
                    streak.runs += encode((at, WROTE, event.run_id, mark, event.rows_written, False))
                    streak.run_after_ms = at
                    streak.run_mark_ms = mark
                    streak.run_count += 1
                    if streak.run_count >= _MOST_RUNS:
                        self._end(event.pipeline)
                    continue
            elif type(event) is Landing:
                if arrival > landings_until:
                    runs_until, landings_until = self._move_clock(event, arrival)
                streak, at, start = find(event.pipeline, _NONE), event.landed_ms, event.partition_start_ms
                if not (earliest <= arrival - at <= IMPORTED_MS or self._note_import(at, arrival)):
                    pass
                elif streak is _ELSEWHERE:
                    if not (upstreams and is_upstream(event.pipeline)):
                        continue
                elif (
                    (rows := event.row_count) != 0
                    and not event.backfill
                    and (
                        start == (step := streak.awaited).start_ms
                        or start == (step := (streak := self._open(event, streak)).awaited).start_ms
                    )
                    and streak.landed_mark_ms < (reach := event.max_event_time_ms or step.end_ms) <= at
                    and at <= step.deadline_ms
                    and step.span_ms < retention
                    and (event.reconciled, event.shard_count, rows is None) == step.likeness
                ):
                    # A `LandingRow`.
                    row = encode((start, at, reach, rows, event.reconciled, event.shard_count, False))
                    streak.landings += row
                    streak.landing_bytes = len(row)
                    streak.landing_count += 1
                    streak.landed_mark_ms = reach
                    streak.awaited = step.next or step.following()
                    if streak.landing_count >= BLOCK_ROWS:
                        self._end(event.pipeline)
                    continue
            else:
                runs_until, landings_until = self._move_clock(event, arrival)
            if arrival > clock.now:
                clock.now = arrival
            yield event, arrival
            if timers.next_ms < runs_until:
                runs_until = timers.next_ms
            if timers.next_ms < landings_until:
                landings_until = timers.next_ms
        if arrival > clock.now:
            clock.now = arrival

    def _move_clock(self, event: Any, arrival: int) -> tuple[int, int]:
        """Gives the last arrival times of a run and of a landing that need no such call."""
        clock, timers = self._clock, self._reviews.timers
        if arrival > clock.now:
            if arrival > timers.next_ms:
                self._reviews.advance(arrival - 1)
            clock.now = arrival
        now, feed = clock.now, _FEED_OF.get(type(event))
        if feed and now >= self._hear_from[feed]:
            self._hear(feed, event.pipeline)
        runs, landings = self._hear_from.values()
        due = timers.next_ms
        return (
            -1 if now >= runs else due if due < runs else runs - 1,
            -1 if now >= landings else due if due < landings else landings - 1,
        )

    def _note_import(self, at_ms: int, arrival: int) -> bool:
        """For an event that is not prompt. False if it is from the future instead."""
        if at_ms < arrival:
            self._clock.import_seen_ms = max(self._clock.now, arrival)
        return at_ms < arrival

    def _hear(self, feed: str, pipeline_name: str) -> None:
        now, known = self._clock.now, self._routes.get(pipeline_name)
        terms = known.terms if known else self._roster.terms_of(pipeline_name)
        if self._feeds.hear(feed, now, pipeline_name, terms):
            self._reviews.wake_holding()
            if pipeline := self._roster.admit_internal(feed):
                self._reviews.wake(pipeline)
        self._hear_from[feed] = now - now % feeds.HEARING_INTERVAL_MS + feeds.HEARING_INTERVAL_MS

    def _end(self, name: str) -> None:
        if pipeline := self._routes[name]:
            pipeline.settle()

    def _open(self, event: Run | Landing, known: Streak) -> Streak:
        """The pipeline's streak, made ready for events of this kind if that is possible."""
        name = event.pipeline
        pipeline = self._routes.get(name)
        if pipeline is None:
            if name in self._routes:
                self._streaks[name] = _ELSEWHERE
            return _NONE
        streak = pipeline.streak
        if streak is None:
            # A single event between two checkpoints is cheaper without a streak.
            is_busy = pipeline.changed or self._clock.behind
            if not (is_busy and openings.may_begin(pipeline)) or self._graph.is_upstream(name):
                return _NONE
            streak = Streak() if known is _NONE else known
        if streak is not known:
            self._streaks[name] = streak
        if isinstance(event, Run):
            if streak.run_after_ms == NEVER:
                openings.open_for_runs(pipeline, streak, event)
        elif streak.awaited is NO_STEP:
            openings.open_for_landings(pipeline, streak, event, self._clock)
        if pipeline.streak is not None:
            self._begun.add(pipeline)
            if not pipeline.changed:
                self._reviews.note_change(pipeline)
        return streak
