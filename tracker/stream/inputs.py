"""Merges the input partitions by record timestamp, and says up to which time they have all been read.

Every worker reads every input partition, and its engine keeps the events of its own shards. So an event
counts whatever its key or partition, no worker waits for another, and each shard has its own offset into each
partition. The price is that every worker decodes every event.
"""

import logging
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
from typing import Any

from tracker.core.engine import Input
from tracker.live.session import Kind, Session, wall_ms
from tracker.live.shell import InputLag
from tracker.model.commands import Handover, Retire
from tracker.model.events import Landing, Observation, Run
from tracker.model.refusals import Refusal
from tracker.model.times import SECOND
from tracker.stream.cluster import Topics
from tracker.stream.reader import EARLIEST, Cursor, Reader

log = logging.getLogger(__name__)

# Small enough that a piece's records and events stay in the processor's cache together.
_PIECE_RECORDS = 800
_FEWEST_RECORDS_A_PARTITION = 64
# No alert should wait long behind a step.
_STEP_PIECES = 4
_FETCH_WAIT_MS = 40
_STALLED_AFTER_MS = 10 * SECOND


@dataclass
class _Taken:
    """One partition's part of a piece."""

    cursor: Cursor
    records: list[Any]
    inputs: Any
    sources: list[int] | None


class Inputs:
    def __init__(self, reader: Reader, topics: Topics, session: Session, cursors: list[Cursor]) -> None:
        self.cursors = cursors
        self._reader = reader
        self._session = session
        self._kinds: dict[str, Kind] = {topics.lineage: "lineage", topics.commands: "commands"}
        # Per cursor: each waiting record's arrival time, and the highest of them so far.
        self._arrivals: dict[Cursor, list[int]] = {cursor: [] for cursor in cursors}
        self._reached: dict[Cursor, list[int]] = {cursor: [] for cursor in cursors}
        self._newest_ms = dict.fromkeys(cursors, 0)
        self._opened_ms = wall_ms()
        self._checkpointed = {cursor: cursor.position for cursor in cursors}

    @classmethod
    async def open(cls, reader: Reader, topics: Topics, session: Session) -> "Inputs":
        partitions = await reader.partitions()
        starts = await reader.offsets(partitions, EARLIEST)
        for position in session.positions.values():
            for (topic, partition), start in starts.items():
                position.offsets.setdefault(topic, {}).setdefault(partition, start)
        cursors = [
            Cursor(topic, number, min(each.offsets[topic][number] for each in session.positions.values()))
            for topic, number in partitions
        ]
        return cls(reader, topics, session, cursors)

    async def fetch(self) -> None:
        """Refill the partitions that hold up the others."""
        if self._any_ready() and all(cursor.packed for cursor in self.cursors if cursor.has_more):
            return
        # The others run out at about the same time, and one round trip serves them all.
        hungry = [cursor for cursor in self.cursors if len(cursor.packed) < 2]
        stalled = any(cursor.position < (cursor.end or 0) and not cursor.has_more for cursor in hungry)
        hurry = any(cursor.has_more for cursor in hungry) or (
            any(c.records for c in self.cursors) and not stalled
        )
        await self._reader.fetch(hungry, 0 if hurry else _FETCH_WAIT_MS, self._out_of_range)
        self._unpack()

    def step(self) -> int:
        """Apply some of what has been fetched. Gives the time up to which everything has been applied."""
        for _ in range(_STEP_PIECES):
            until = self._frontier()
            self._apply_until(until)
            self._unpack()
            if self._frontier() == until:
                break
        # More records with this very timestamp may follow, and events come before timers.
        return until - 1

    @property
    def drained(self) -> bool:
        """Whether all that can be applied has been."""
        return not any(each.has_more or each.error for each in self.cursors) and not self._any_ready()

    def record_offsets(self) -> dict[tuple[str, int], int]:
        """Write the offsets into the shards' positions, for a checkpoint."""
        for position in self._session.positions.values():
            for cursor in self.cursors:
                offsets = position.offsets[cursor.topic]
                offsets[cursor.partition] = max(offsets[cursor.partition], cursor.next_offset)
        return {(cursor.topic, cursor.partition): cursor.next_offset for cursor in self.cursors}

    def checkpointed(self) -> None:
        self._checkpointed = {cursor: cursor.next_offset for cursor in self.cursors}

    @property
    def has_moved(self) -> bool:
        return any(cursor.next_offset != offset for cursor, offset in self._checkpointed.items())

    @property
    def uncommitted(self) -> int | None:
        if any(cursor.end is None for cursor in self.cursors):
            return None
        return sum(max((cursor.end or 0) - offset, 0) for cursor, offset in self._checkpointed.items())

    def lags(self) -> list[InputLag]:
        now, lags = wall_ms(), []
        for cursor in self.cursors:
            reason = None
            if now - max(self._known_until(cursor), self._opened_ms) > _STALLED_AFTER_MS:
                blocked = not cursor.has_more and cursor.position < (cursor.end or 0)
                reason = cursor.error or ("a producer's transaction is still open" if blocked else None)
            records = max((cursor.end or 0) - cursor.next_offset, 0)
            lags.append(InputLag(cursor.topic, cursor.partition, records, reason))
        return lags

    def _known_until(self, cursor: Cursor) -> int:
        return max(0 if cursor.packed else cursor.complete_ms, self._newest_ms[cursor])

    def _frontier(self) -> int:
        return min(map(self._known_until, self.cursors))

    def _any_ready(self) -> bool:
        frontier = self._frontier()
        return any(reached and reached[0] <= frontier for reached in self._reached.values())

    def _apply_until(self, until_ms: int) -> None:
        inputs: list[Input] = []
        arrivals: list[int] = []
        parts = [
            self._take(cursor, count, inputs, arrivals)
            for cursor in self.cursors
            if (count := bisect_right(self._reached[cursor], until_ms))
        ]
        if len(arrivals) > 1:
            in_order = itemgetter(*sorted(range(len(arrivals)), key=arrivals.__getitem__))
            inputs, arrivals = in_order(inputs), in_order(arrivals)
        refused = self._session.engine.apply(inputs, arrivals)
        self._session.counters.events += len(inputs) - len(refused)
        if refused:
            self._refuse_inputs(parts, {id(event): reason for event, reason in refused})

    def _unpack(self) -> None:
        """Get the next piece's records ready. Afterwards a cursor with no `records` has nothing packed."""
        busy = [cursor for cursor in self.cursors if cursor.packed]
        for cursor in busy:
            cursor.unpack(max(_PIECE_RECORDS // len(busy), _FEWEST_RECORDS_A_PARTITION))
            if len(cursor.records) > len(self._arrivals[cursor]):
                self._note_arrivals(cursor)

    def _note_arrivals(self, cursor: Cursor) -> None:
        arrivals, received = self._arrivals[cursor], cursor.received_ms
        fresh = [record.timestamp or 0 for record in cursor.records[len(arrivals) :]]
        ordered = sorted(fresh)
        if ordered[0] <= 0 or ordered[-1] > received:
            # No timestamp, or a clock that is ahead: it was there by the time we got it.
            fresh = [each if 0 < each <= received else received for each in fresh]
        newest = self._newest_ms[cursor]
        in_order = fresh == ordered and fresh[0] >= newest
        self._reached[cursor] += fresh if in_order else list(accumulate(fresh, max, initial=newest))[1:]
        self._newest_ms[cursor] = self._reached[cursor][-1]
        arrivals += fresh

    def _take(self, cursor: Cursor, count: int, inputs: list[Input], arrivals: list[int]) -> _Taken:
        records, times = cursor.records[:count], self._arrivals[cursor][:count]
        del cursor.records[:count], self._arrivals[cursor][:count], self._reached[cursor][:count]
        session = self._session
        kind = self._kinds.get(cursor.topic, "events")
        found, sources, refused = session.read(kind, [record.value or b"" for record in records])
        for position, reason in refused:
            self._refuse(
                cursor.partition % session.engine.roster.shard_count, cursor, records[position], reason
            )
        read_to = {s: each.offsets[cursor.topic][cursor.partition] for s, each in session.positions.items()}
        if max(read_to.values()) > records[0].offset:
            places = range(len(found)) if sources is None else sources
            pairs = zip(found, places, strict=True)
            new = [(each, at) for each, at in pairs if self._is_new(each, records[at].offset, read_to)]
            found, sources = [each for each, _ in new], [at for _, at in new]
        inputs += found
        arrivals += times if sources is None else [times[at] for at in sources]
        return _Taken(cursor, records, found, sources)

    def _is_new(self, each: Input, offset: int, read_to: dict[int, int]) -> bool:
        """After a takeover the shards stand at different offsets, and each skips what it has seen."""
        if not isinstance(each, Run | Landing | Observation | Retire | Handover):
            return True
        engine = self._session.engine
        if offset >= read_to.get(engine.roster.shard_of(each.pipeline), 0):
            return True
        if isinstance(each, Run | Landing | Observation):
            engine.note_upstream(each)
        return False

    def _refuse_inputs(self, parts: list[_Taken], reasons: dict[int, str]) -> None:
        for part in parts:
            for index, each in enumerate(part.inputs):
                if reason := reasons.get(id(each)):
                    record = part.records[index if part.sources is None else part.sources[index]]
                    self._refuse(
                        self._session.engine.roster.shard_of(each.pipeline), part.cursor, record, reason
                    )

    def _refuse(self, shard: int, cursor: Cursor, record: Any, reason: str) -> None:
        position = self._session.positions.get(shard)
        if position and record.offset >= position.offsets[cursor.topic][cursor.partition]:
            refusal = Refusal.of(record.value or b"", reason, cursor.topic, wall_ms())
            refusal.partition, refusal.offset = cursor.partition, record.offset
            self._session.refuse(shard, refusal)

    def _out_of_range(self, cursor: Cursor, first: int, end: int) -> None:
        session, where = self._session, f"{cursor.topic}/{cursor.partition}"
        if cursor.position < first:
            session.counters.lost_records += first - cursor.position
            reason = f"offsets {cursor.position} to {first - 1} of {where} were deleted before they were read"
        elif cursor.position > end:
            # Runs and landings are deduplicated, so reading again is safe.
            reason = f"{where} ends at {end}, before our offset {cursor.position}: reading it from the start"
            session.counters.lost_records += 1
            for position in session.positions.values():
                position.offsets[cursor.topic][cursor.partition] = first
        else:
            return
        log.error(
            "INPUT LOST: %s. Send those events again, or pipelines may look staler than they are", reason
        )
        shard = cursor.partition % session.engine.roster.shard_count
        if shard in session.positions:
            session.refuse(
                shard, Refusal(reason, wall_ms(), cursor.topic, 0, cursor.partition, cursor.position)
            )
        cursor.position = first
