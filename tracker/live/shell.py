"""What the web server needs from a live tracker, with or without a broker."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from tracker.live.contracts import WatchedContracts
from tracker.live.session import Counters, Kind, Session, wall_ms
from tracker.model.times import MINUTE, SECOND

STUCK_AFTER_MS = MINUTE
# After an outage, producers need time to deliver what they kept: as long as it lasted, within these bounds.
SHORTEST_OUTAGE_MS = 15 * SECOND
LONGEST_OUTAGE_GRACE_MS = 5 * MINUTE


class UnavailableError(Exception):
    """Try again later."""


@dataclass
class InputLag:
    topic: str
    partition: int
    records: int
    # Why nothing can be read although there is more.
    stalled: str | None


@dataclass
class Readiness:
    ready: bool
    reason: str
    clock_lag_seconds: float = 0
    lag_records: int = 0
    # Records that are on the input topics and in no checkpoint yet.
    uncommitted_records: int | None = None
    reading_since_ms: int | None = None
    shards: list[int] = field(default_factory=list)
    standby_shards: list[int] = field(default_factory=list)
    stalled_inputs: list[InputLag] = field(default_factory=list)
    lost_records: int = 0


class Shell(ABC):
    shard_count = 1
    # Whether `/api/alerts/feed` has every alert.
    keeps_all_alerts = False

    def __init__(self, contracts: WatchedContracts, retention_ms: int) -> None:
        self.contracts = contracts
        self.retention_ms = retention_ms
        self.counters = Counters()
        # None while state is being recovered.
        self.session: Session | None = None
        # When the main loop last showed that it is not stuck.
        self.alive_ms = wall_ms()
        # Until then, alerts are held as they are in a backlog.
        self.grace_ends_ms = 0
        # Events are millions of short-lived objects without cycles; the collector would only rescan state.
        gc.set_threshold(200_000, 20, 50)

    @abstractmethod
    async def run(self) -> None:
        """Until `stop`."""

    @abstractmethod
    def stop(self) -> None:
        """Make `run` checkpoint and return."""

    @abstractmethod
    async def submit(self, kind: Kind, values: Sequence[bytes], origin: str) -> list[tuple[int, str]]:
        """Returns once the records are durable, with the position and reason of each refused one."""

    @abstractmethod
    def readiness(self) -> Readiness: ...

    def inputs(self) -> list[InputLag]:
        return []

    def peers(self) -> dict[str, list[int]]:
        """The shards of the other workers, by their URLs."""
        return {}

    def note_outage(self, since_ms: int) -> None:
        """Events could not be delivered from then until now."""
        now = wall_ms()
        if now - since_ms >= SHORTEST_OUTAGE_MS:
            self.extend_grace(now + min(now - since_ms, LONGEST_OUTAGE_GRACE_MS))

    def extend_grace(self, until_ms: int) -> None:
        self.grace_ends_ms = max(self.grace_ends_ms, until_ms)

    def set_time(self, session: Session) -> int:
        now = self.alive_ms = session.engine.clock.wall = wall_ms()
        if now < self.grace_ends_ms:
            session.engine.clock.in_backlog = True
        return now

    def caught_up(self, session: Session) -> None:
        if session.engine.clock.wall >= self.grace_ends_ms:
            session.engine.caught_up()
