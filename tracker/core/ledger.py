"""A timeline whose totals over a rolling window are kept up to date, never recounted."""

from collections.abc import Callable
from typing import Any

from tracker.core.state import Counted, Tally
from tracker.core.timeline import Archive, Timeline
from tracker.model.times import NEVER


def window_totals(tally: Tally | None) -> dict[int, int]:
    if tally is None:
        return {}
    expired = tally.expired
    return {code: n - expired.get(code, 0) for code, n in tally.total.items()} if expired else tally.total


class Ledger(Timeline[Counted]):
    __slots__ = ("tally",)

    def __init__(
        self,
        tally: Tally,
        tail: list[Counted] | None,
        row_type: type[Counted],
        prefix: bytes,
        archive: Archive,
    ) -> None:
        super().__init__(tail, row_type, prefix, archive)
        self.tally = tally

    def record(
        self, row: Counted, identity: Callable[[Counted], Any], replaces: Callable[[Counted, Counted], bool]
    ) -> tuple[bool, Counted | None]:
        """`put`, and count the change."""
        changed, twin = self.put(row, identity, replaces)
        if changed:
            if twin is not None:
                self.count(twin, -twin.weight)
            self.count(row, row.weight)
        return changed, twin

    def count(self, row: Counted, weight: int = 1) -> None:
        tally = self.tally
        tally.total[row.code] = tally.total.get(row.code, 0) + weight
        if row.at_ms <= tally.expired_until_ms:
            tally.expired[row.code] = tally.expired.get(row.code, 0) + weight
        elif row.counted_ms < tally.oldest_ms:
            tally.oldest_ms = row.counted_ms

    def expire(self, edge_ms: int) -> None:
        """Move the window's start forward, so that it holds the rows counted after this time."""
        tally = self.tally
        if tally.oldest_ms > edge_ms:
            return
        tally.oldest_ms = NEVER
        for row in self.since(tally.expired_until_ms + 1):
            if row.counted_ms > edge_ms:
                tally.oldest_ms = row.counted_ms
                return
            tally.expired[row.code] = tally.expired.get(row.code, 0) + row.weight
            tally.expired_until_ms = row.at_ms

    def readmit(self, edge_ms: int) -> None:
        """Move the window's start back, for a contract whose window grew."""
        tally = self.tally
        for row in self.before(tally.expired_until_ms + 1):
            if row.counted_ms <= edge_ms:
                return
            tally.expired[row.code] -= row.weight
            tally.expired_until_ms, tally.oldest_ms = row.at_ms - 1, row.counted_ms
