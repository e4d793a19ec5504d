"""Why nobody is told of an alert yet. Every hold ends, by itself or with the episode."""

from tracker.core.clock import Clock
from tracker.core.feeds import Feeds
from tracker.core.lineage import Graph
from tracker.core.pipeline import Pipeline
from tracker.core.snoozes import Snoozes
from tracker.core.state import Episode
from tracker.model.alerts import Hold
from tracker.model.times import MINUTE, NEVER

_ABOUT_MISSING_DATA = {"breach", "warning", "partition_late", "burn_rate", "budget_exhausted", "at_risk"}
# A tracer's excuse counts only while its probe keeps repeating it.
_SHORTEST_EXCUSE_MS = 5 * MINUTE


class Holds:
    def __init__(self, clock: Clock, snoozes: Snoozes, feeds: Feeds, graph: Graph) -> None:
        self.graph = graph
        self._clock = clock
        self._snoozes = snoozes
        self._feeds = feeds

    def of(self, pipeline: Pipeline, episode: Episode, *, imported: bool = False) -> tuple[Hold | None, int]:
        """The hold, and when to ask again if nothing else happens."""
        clock = self._clock
        now = clock.now
        if clock.behind:
            clock.in_backlog = True
        if clock.in_backlog:
            return "catch_up", NEVER
        if imported or episode.held_by == "catch_up":
            until = clock.import_ends_ms(now if imported else episode.noticed_ms)
            if now < until:
                return "catch_up", until
        if until := self._snoozes.quiet_until(pipeline.name, pipeline.terms, now):
            return "snooze", until
        if episode.type not in _ABOUT_MISSING_DATA:
            return None, NEVER
        if until := self._feeds.hold_until(pipeline, now):
            return "feed_silent", until
        if episode.type in ("breach", "warning"):
            return self._of_staleness(pipeline, episode, now)
        return None, NEVER

    def is_catching_up(self, episode: Episode) -> bool:
        clock = self._clock
        importing = episode.held_by == "catch_up" and clock.now < clock.import_ends_ms(episode.noticed_ms)
        return importing or clock.in_backlog

    def is_explained(self, pipeline: Pipeline, now: int) -> bool:
        return self.graph.root_cause(pipeline.name, now) is not None

    def _of_staleness(self, pipeline: Pipeline, episode: Episode, now: int) -> tuple[Hold | None, int]:
        terms, watermark, probing = pipeline.terms, pipeline.watermark, pipeline.state.probing
        if watermark.highest_ms > watermark.ms:
            until = terms.too_old(watermark.highest_ms, warning=episode.type == "warning")[1]
            if now < until:
                return "regression", until
        if probing and probing.source_stalled:
            until = probing.looked_ms + max(terms.threshold_ms or 0, _SHORTEST_EXCUSE_MS)
            if now < until:
                return "upstream", until
        if root := self.graph.root_cause(pipeline.name, now):
            episode.details["upstream"] = root
            episode.excused_until_ms = NEVER
            # Asked again now and then, in case a maintenance window of the upstream has begun.
            return "upstream", now + 15 * MINUTE
        if episode.excused_until_ms == NEVER:
            # The upstream has recovered, and this pipeline gets one run's time to follow.
            recovered = not self.graph.has_stale_upstream(pipeline.name, now)
            interval = pipeline.usual_interval_ms() or terms.threshold_ms or 0
            episode.excused_until_ms = now + interval if recovered else 0
        return ("upstream", episode.excused_until_ms) if now < episode.excused_until_ms else (None, NEVER)
