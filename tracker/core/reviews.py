"""Runs the rules on a pipeline when it is woken or one of its timers is due."""

from collections.abc import Callable

from tracker.core import breach, daily_rows, partitions, windows
from tracker.core.episodes import Episodes, Problem
from tracker.core.feeds import Feeds
from tracker.core.observations import review_restores
from tracker.core.pipeline import Pipeline
from tracker.core.timers import Timers
from tracker.model.alerts import AlertType
from tracker.model.times import NEVER, format_time

# A rule fires and resolves what it must, and gives the time at which it next needs to run.
Rule = Callable[[Pipeline, Episodes, int], int]
# The windows come last, since the others add rows to them.
RULES: tuple[Rule, ...] = (
    breach.review,
    partitions.review,
    daily_rows.review,
    review_restores,
    windows.review,
)


class Reviews:
    def __init__(self, alerts: Episodes, feeds: Feeds) -> None:
        self.timers = Timers()
        # Pipelines whose stored state may differ from their last checkpoint.
        self.changed: set[Pipeline] = set()
        self._alerts = alerts
        self._clock = alerts.clock
        self._feeds = feeds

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
            due = timers.next_ms
            if due > clock.now:
                clock.now = due
            for pipeline in timers.take_next():
                if pipeline.due_ms == due:
                    pipeline.due_ms = NEVER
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
        self.changed.add(pipeline)
        if state.retired_ms:
            self.end_episodes(pipeline, now, f"{pipeline.name} is retired.")
            pipeline.watchful = True
            return
        dues = pipeline.due_by_rule
        if pipeline.internal and pipeline.name in self._feeds.stored:
            dues = [self._review_feed(pipeline, now)]
        elif woken or not dues:
            dues = pipeline.due_by_rule = [rule(pipeline, alerts, now) for rule in RULES]
        else:
            for position, rule_due in enumerate(dues):
                if rule_due <= now:
                    dues[position] = RULES[position](pipeline, alerts, now)
        due = min(dues)
        if state.episodes:
            due = min(due, windows.review_lapses(pipeline, alerts, now), alerts.review_holds(pipeline))
            pipeline.watchful = True
        elif woken:
            terms, marks = pipeline.terms, state.marks
            # With a second source of watermarks, even a run's highest event time can be a step back.
            pipeline.watchful = bool(
                terms.reviews_every_run
                or not marks.latest
                or marks.observed
                or (terms.allow_empty and marks.empty_latest > marks.highest)
            )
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
