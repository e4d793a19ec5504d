"""The engine's idea of time, and of whether it is looking at the present or at history."""

from tracker.model.times import MINUTE, NEVER, SECOND

# The clock is this far behind the wall only while a backlog is being read.
BEHIND_MS = 5 * SECOND
# Evidence that is this old when it arrives is imported history, and more of it may be on its way.
IMPORTED_MS = MINUTE
IMPORT_PAUSE_MS = 5 * SECOND
# A producer that is always late must not keep its alerts waiting for ever.
LONGEST_IMPORT_WAIT_MS = 2 * MINUTE


class Clock:
    def __init__(self, now: int, wall: int, retention_ms: int) -> None:
        # Everything that was published before this instant has been applied.
        self.now = now
        # The real time, as told by the shell; 0 in a replay.
        self.wall = wall
        self.retention_ms = retention_ms
        # True from the first alert of a backlog until the shell says that it has caught up.
        self.in_backlog = False
        # What was due up to this time is unknown, not missing: a replay's `--since`.
        self.known_from_ms = 0
        self.import_seen_ms = 0
        # By shard, the time of its stored state. After a takeover that can be later than `now`.
        self.stored_at: dict[int, int] = {}

    @property
    def present(self) -> int:
        return max(self.now, self.wall)

    @property
    def behind(self) -> bool:
        return self.now < self.wall - BEHIND_MS

    @property
    def hurried_until_ms(self) -> int:
        """Until then the past is being read, and a window that no alert depends on need not keep up."""
        return NEVER if not self.wall else self.wall if self.behind else 0

    @property
    def cutoff_ms(self) -> int:
        """Where the kept history begins."""
        return self.now - self.retention_ms

    def notice(self, evidence_ms: int) -> bool:
        """Whether this evidence is imported history. If so, more is taken to be on its way."""
        if evidence_ms >= self.now - IMPORTED_MS:
            return False
        self.import_seen_ms = self.now
        return True

    def import_ends_ms(self, waiting_since_ms: int) -> int:
        return min(self.import_seen_ms + IMPORT_PAUSE_MS, waiting_since_ms + LONGEST_IMPORT_WAIT_MS)
