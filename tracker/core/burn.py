"""The burn-rate policy, on the newest verdicts. In `recent`, bit 0 is set if the newest was bad."""

from fractions import Fraction
from functools import lru_cache
from math import ceil

from tracker.model.contracts import BurnPolicy


def bad_among(recent: int, partitions: int) -> int:
    return (recent & ((1 << partitions) - 1)).bit_count()


class BurnRule:
    def __init__(self, policy: BurnPolicy, target: Fraction) -> None:
        self.policy = policy
        self._allowed = 1 - target
        self.depth = max(max(window.partitions, window.short or 0) for window in policy.windows)
        # Per window: its length, the bad partitions that trip it, and the same for its short twin.
        self._limits = [
            (
                window.partitions,
                max(policy.min_bad, 1, ceil(window.factor * window.partitions * self._allowed)),
                window.short or 0,
                ceil(window.factor * (window.short or 0) * self._allowed),
            )
            for window in policy.windows
        ]
        self.good_needed = lru_cache(maxsize=1024)(self._good_needed)

    def push(self, recent: int, bad: bool, partitions: int = 1) -> int:
        """After so many more verdicts, of which only the last may be bad."""
        return (recent << partitions | bad) & ((1 << self.depth) - 1)

    def rate(self, recent: int, partitions: int) -> float:
        return bad_among(recent, partitions) / partitions / float(self._allowed)

    def tripped(self, recent: int) -> int | None:
        """The length of the first window that burns too fast."""
        for partitions, needed, short, needed_short in self._limits:
            if bad_among(recent, partitions) >= needed and bad_among(recent, short) >= needed_short:
                return partitions
        return None

    def is_over(self, recent: int, partitions_since_opening: int) -> bool:
        return partitions_since_opening >= self.policy.resolve_after and not self.tripped(recent)

    def _good_needed(self, recent: int, partitions_since_opening: int) -> int:
        """How many more good verdicts end the episode."""
        more = max(self.policy.resolve_after - partitions_since_opening, 1)
        while not self.is_over(self.push(recent, False, more), partitions_since_opening + more):
            more += 1
        return more


burn_rule = lru_cache(maxsize=256)(BurnRule)
