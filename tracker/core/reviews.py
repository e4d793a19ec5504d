"""Runs the rules on a pipeline when it is woken or one of its timers is due."""

from collections.abc import Callable

from tracker.core import breach, daily_rows, partitions, windows
from tracker.core.episodes import Episodes, Problem
from tracker.core.feeds import Feeds
from tracker.core.learned.rule import review_learned
from tracker.core.observations import review_restores
from tracker.core.pipeline import Pipeline
from tracker.core.streaks import not_postponed
from tracker.core.terms import Terms
from tracker.core.timers import Timers
from tracker.model.alerts import AlertType
from tracker.model.times import NEVER, format_time

# A rule fires and resolves what it must, and gives the time at which it next needs to run.
Rule = Callable[[Pipeline, Episodes, int], int]
_ENDED_BY_RUNS = frozenset(("breach", "warning", "silent_success", "bad_watermark"))


def _rules_for(terms: Terms) -> list[Rule]:
    needed: list[tuple[object, Rule]] = [
        (terms.threshold_ms is not None or terms.warns, breach.review),
        (terms.schedule, partitions.review),
        (terms.band_per_day, daily_rows.review),
        (terms.restore_test, review_restores),
        (terms.learns, review_learned),
        # Last, since the others add rows to the windows.
        (True, windows.review),
    ]
    return [rule for applies, rule in needed if applies]


class Reviews:
    def __init__(self, alerts: Episodes, feeds: Feeds) -> None:
        self.timers = Timers()
        # Pipelines whose stored state may differ from their last checkpoint.
        self._changed: list[Pipeline] = []
        self._alerts = alerts
        self._clock = alerts.clock
        self._feeds = feeds

    def note_change(self, pipeline: Pipeline) -> None:
        pipeline.changed = True
        self._changed.append(pipeline)

    def take_changed(self) -> list[Pipeline]:
        changed, self._changed = self._changed, []
        for pipeline in changed:
            pipeline.changed = False
        return [pipeline for pipeline in changed if not pipeline.erased]

    def wake(self, pipeline: Pipeline) -> None:
        self.timers.wake(pipeline, self._clock.now)

    def wake_holding(self) -> None:
        for pipeline in sorted(self._alerts.holding, key=lambda each: each.key):
            self.wake(pipeline)
        self._alerts.holding.clear()

    def advance(self, until_ms: int) -> None:
        clock, timers = self._clock, self.timers
        while timers.next_ms <= until_ms:
            if timers.woken:
                for pipeline in timers.take_woken():
                    self._review(pipeline, True)
                continue
            if timers.next_ms > clock.now:
                clock.now = timers.next_ms
            for pipeline in not_postponed(timers, clock.now):
                self._review(pipeline, False)
        if until_ms > clock.now:
            clock.now = until_ms

    def end_episodes(
        self, pipeline: Pipeline, at_ms: int, summary: str, keep: Callable[[AlertType], bool] | None = None
    ) -> None:
        for slot, episode in list(pipeline.state.episodes.items()):
            if keep and keep(episode.type):
                continue
            if episode.type == "breach":
                breach.end(pipeline, self._alerts, episode, at_ms, summary)
            else:
                self._alerts.resolve(pipeline, slot, at_ms, summary)

    def _review(self, pipeline: Pipeline, woken: bool) -> None:
        state, alerts, now = pipeline.state, self._alerts, self._clock.now
        if pipeline.erased:
            return
        pipeline.settle()
        stored_at = self._clock.stored_at.get(pipeline.shard, 0)
        if now < stored_at:
            if stored_at < pipeline.due_ms:
                self.timers.set(pipeline, stored_at)
            return
        if not pipeline.changed:
            self.note_change(pipeline)
        if state.retired_ms:
            self.end_episodes(pipeline, now, f"{pipeline.name} is retired.")
            pipeline.watchful = True
            return
        dues, terms = pipeline.due_by_rule, pipeline.terms
        if not (rules := terms.rules):
            rules = terms.rules = _rules_for(terms)
        # Where a hold may end, the rules first bring the episode's figures up to date.
        if state.episodes and pipeline.episodes_due_ms <= now:
            woken = True
        if pipeline.internal and pipeline.name in self._feeds.stored:
            dues = [self._review_feed(pipeline, now)]
        elif woken or not dues:
            dues = pipeline.due_by_rule = [rule(pipeline, alerts, now) for rule in rules]
        else:
            for position, rule_due in enumerate(dues):
                if rule_due <= now:
                    dues[position] = rules[position](pipeline, alerts, now)
        due = min(dues)
        if state.episodes:
            if woken or pipeline.episodes_due_ms <= now:
                lapse = windows.review_lapses(pipeline, alerts, now)
                pipeline.episodes_due_ms = min(lapse, alerts.review_holds(pipeline))
                pipeline.watchful = terms.reviews_every_run or not _ENDED_BY_RUNS.isdisjoint(state.episodes)
            due = min(due, pipeline.episodes_due_ms)
        else:
            pipeline.watchful = terms.reviews_every_run
        if due < pipeline.due_ms:
            self.timers.set(pipeline, due)

    def _review_feed(self, pipeline: Pipeline, now: int) -> int:
        feed, kind = self._feeds.stored[pipeline.name], pipeline.name.removeprefix("feed:")
        silent_from = feed.silent_from_ms
        if now < silent_from:
            self._alerts.resolve(pipeline, "feed_silent", feed.last_ms, f"Events about {kind} arrive again.")
            return silent_from
        if not pipeline.state.episodes:
            summary = (
                f"No event about {kind} has arrived since {format_time(feed.last_ms)}, from any pipeline:"
                " check what publishes them before you check the pipelines."
            )
            problem = Problem("feed_silent", silent_from, summary, {"last_event_ms": feed.last_ms})
            self._alerts.open(pipeline, problem)
        return NEVER
