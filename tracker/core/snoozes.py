"""Snoozes and maintenance windows: times at which a pipeline's alerts wait."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from tracker.core import keys
from tracker.core.schedule import cron_after
from tracker.core.shared import SharedMap
from tracker.core.terms import Terms
from tracker.core.timeline import Archive
from tracker.model.commands import Snooze
from tracker.model.contracts import compile_pattern
from tracker.model.limits import MAX_SNOOZE_MS
from tracker.model.times import DAY, MINUTE

_matcher = lru_cache(maxsize=1024)(compile_pattern)


class Snoozes:
    def __init__(self, archives: Sequence[Archive]) -> None:
        self.stored = SharedMap(keys.SNOOZE, Snooze, archives)

    def add(self, snooze: Snooze, now: int) -> None:
        # Ended ones are kept a while, so that a redelivered command cannot undo a cancellation.
        for old in [each for each in self.stored.values() if each.until_ms < now - DAY]:
            del self.stored[old.id]
        self.stored.setdefault(snooze.id, replace(snooze, until_ms=min(snooze.until_ms, now + MAX_SNOOZE_MS)))

    def cancel(self, snooze_id: str, now: int) -> None:
        snooze = self.stored.get(snooze_id)
        if snooze and snooze.until_ms > now:
            self.stored[snooze_id] = replace(snooze, until_ms=now)

    def active(self, now: int) -> list[Snooze]:
        return [each for each in self.stored.data.values() if now < each.until_ms]

    def covering(self, name: str, terms: Terms, now: int) -> list[Snooze]:
        names = (name, *terms.contract.aliases)
        return [each for each in self.active(now) if any(map(_matcher(each.pattern).match, names))]

    def quiet_until(self, name: str, terms: Terms, now: int) -> int:
        """When the snooze or maintenance window that covers this instant ends; 0 if none does."""
        until = max((snooze.until_ms for snooze in self.covering(name, terms, now)), default=0)
        for window in terms.contract.maintenance:
            start = cron_after(
                window.cron, terms.workdays.zone, (now - window.duration_ms) // MINUTE * MINUTE
            )
            if start <= now:
                until = max(until, start + window.duration_ms)
        return until
