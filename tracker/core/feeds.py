"""Notices when a busy input goes wholly silent: the feed is then the likely fault, not every pipeline."""

from collections.abc import Sequence

from msgspec import Struct

from tracker.core import keys
from tracker.core.pipeline import Pipeline
from tracker.core.shared import SharedMap
from tracker.core.terms import Terms
from tracker.core.timeline import Archive
from tracker.model.times import DAY, MINUTE, NEVER, SECOND

# The names under which the feeds are alerted on. Observations and OpenLineage count as runs.
RUNS, LANDINGS = "feed:runs", "feed:landings"
# One arrival is noted in each such interval.
HEARING_INTERVAL_MS = 10 * SECOND
# A feed is busy once it has been heard for this long, from this many pipelines that never pause.
KNOWN_AFTER_MS = 30 * MINUTE
WITNESSES = 5
# It is silent after this many times its longest recent gap.
GAP_FACTOR = 3
SHORTEST_SILENCE_MS = 2 * MINUTE
GAP_MEMORY_DAYS = 8
LONGEST_HOLD_MS = 30 * MINUTE
# When a feed returns, the events that it kept need a moment to arrive.
RETURN_GRACE_MS = MINUTE


class Feed(Struct, array_like=True):
    first_ms: int
    last_ms: int
    # The longest gap between two arrivals, by day number.
    gaps: dict[int, int] = {}
    # Pipelines whose contracts promise that they keep reporting, and when each last did.
    witnesses: dict[str, int] = {}
    hold_until_ms: int = 0

    @property
    def silent_from_ms(self) -> int:
        if len(self.witnesses) < WITNESSES or self.last_ms - self.first_ms < KNOWN_AFTER_MS:
            return NEVER
        usual_ms = GAP_FACTOR * max(self.gaps.values()) if self.gaps else 0
        return self.last_ms + (usual_ms if usual_ms > SHORTEST_SILENCE_MS else SHORTEST_SILENCE_MS)


class Feeds:
    def __init__(self, archives: Sequence[Archive]) -> None:
        self.stored = SharedMap(keys.FEED, Feed, archives)

    def hear(self, name: str, now: int, pipeline: str, terms: Terms) -> bool:
        """Note an arrival. True if that ended a silence, or if the next could begin earlier than it did."""
        now -= now % HEARING_INTERVAL_MS
        feed = self.stored.data.get(name)
        if feed is None:
            feed = self.stored[name] = Feed(now, now)
        if now <= feed.last_ms:
            return False
        self.stored.changed.add(name)
        silent_from, day = feed.silent_from_ms, now // DAY
        may_be_sooner = silent_from == NEVER
        if now >= silent_from:
            # An outage says nothing about the feed's usual gaps.
            feed.hold_until_ms = min(now + RETURN_GRACE_MS, silent_from + LONGEST_HOLD_MS)
        elif now - feed.last_ms > feed.gaps.get(day, 0):
            feed.gaps = {when: gap for when, gap in feed.gaps.items() if when > day - GAP_MEMORY_DAYS}
            feed.gaps[day], may_be_sooner = now - feed.last_ms, True
        feed.last_ms = now
        if _never_pauses(terms, now - feed.first_ms):
            # Moved to the end, so that the first is the one that reported longest ago.
            feed.witnesses.pop(pipeline, None)
            feed.witnesses[pipeline] = now
            if len(feed.witnesses) > WITNESSES:
                del feed.witnesses[next(iter(feed.witnesses))]
        return now >= silent_from or (may_be_sooner and feed.silent_from_ms < silent_from)

    def hold_until(self, pipeline: Pipeline, now: int) -> int:
        """Until when alerts about this pipeline's missing data wait for its feed; 0 if they do not."""
        state, until = pipeline.state, 0
        for name, feed in self.stored.data.items():
            if state.landings if name == LANDINGS else state.runs.total or state.marks.observed:
                silent_from = feed.silent_from_ms
                until = max(
                    until, silent_from + LONGEST_HOLD_MS if now >= silent_from else feed.hold_until_ms
                )
        return until if now < until else 0


def _never_pauses(terms: Terms, heard_for_ms: int) -> bool:
    """A nightly batch is busy and then silent by design, so its feed must be heard across a night first."""
    if not terms.workdays.every_day or terms.contract.freshness.due:
        return False
    if terms.threshold_ms is not None:
        return terms.threshold_ms <= heard_for_ms
    return terms.schedule is not None and heard_for_ms >= DAY and not terms.schedule.daily_or_slower
