"""The events on the input topics, up to the end that they had when reading began. It only ever reads."""

import asyncio
import logging
import time
from bisect import bisect_right
from collections.abc import AsyncGenerator, Callable, Iterator
from operator import attrgetter
from typing import Any

from tracker.core.watermark import CLOCK_TOLERANCE_MS
from tracker.formats.native import decode_events
from tracker.formats.openlineage import LineageReader
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.model.events import Event, time_of
from tracker.model.times import NEVER, format_time
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.reader import EARLIEST, LATEST, Cursor, Reader

_PATIENCE_SECONDS = 30


class TopicHistory:
    """`on_skip` hears of each record that is no event, and `on_progress` of offsets read and their total."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Topics,
        contracts: ContractSet,
        *,
        on_note: Callable[[str], None],
        on_skip: Callable[[str], None],
        on_progress: Callable[[int, int], None],
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._zone_of = contracts.zone_of
        self._lineage = LineageReader({}, contracts)
        self._note, self._skip, self._progress = on_note, on_skip, on_progress

    def __iter__(self) -> Iterator[list[Event]]:
        # Its failures are raised; its warnings would only repeat them.
        logging.getLogger("aiokafka").addHandler(logging.NullHandler())
        batches = self._read()

        async def following() -> list[Event] | None:
            return await anext(batches, None)

        with asyncio.Runner() as runner:
            try:
                while (batch := runner.run(following())) is not None:
                    yield batch
            finally:
                runner.run(batches.aclose())

    async def _read(self) -> AsyncGenerator[list[Event], None]:
        # With no topics named, the reader lists them all. Naming a missing one would have it created.
        async with self._cluster.explaining_errors(), Reader(self._cluster, []) as reader:
            try:
                ends = await self._ends(reader)
                total = sum(end - cursor.position for cursor, end in ends.items())
                async for events in self._read_to(reader, ends):
                    self._progress(total - sum(max(end - c.position, 0) for c, end in ends.items()), total)
                    yield events
            except TimeoutError:
                raise UserError(f"Kafka at {self._cluster.brokers} does not answer in time") from None

    async def _ends(self, reader: Reader) -> dict[Cursor, int]:
        topics = self._topics
        wanted = list(dict.fromkeys([topics.runs, topics.landings, topics.lineage]))
        partitions = await reader.existing(wanted)
        missing = [name for name in wanted if all(name != topic for topic, _ in partitions)]
        # Few fleets use all three, so only a topic that the user named has to exist.
        defaults = Topics.of(topics.app_id).inputs
        if absent := [name for name in missing if name not in defaults or not partitions]:
            raise UserError(f"there is no topic {' or '.join(absent)}: check --app-id and the topic options")
        starts, ends = [await reader.offsets(partitions, at) for at in (EARLIEST, LATEST)]
        return {Cursor(*each, starts[each]): ends[each] for each in partitions}

    async def _read_to(self, reader: Reader, ends: dict[Cursor, int]) -> AsyncGenerator[list[Event], None]:
        lineage = [cursor for cursor in ends if cursor.topic == self._topics.lineage]
        moved_at = time.monotonic()
        while wanted := [c for c, end in ends.items() if c.position < end and not c.records]:
            before = [cursor.position for cursor in wanted]
            await reader.fetch(wanted, 0, _refuse_gap)
            events: list[Event] = []
            for cursor in wanted:
                if cursor.end is not None and cursor.position >= cursor.stable_end < ends[cursor]:
                    self._note(f"{_place(cursor, cursor.stable_end)}: stopped at a transaction that is open")
                    ends[cursor] = cursor.stable_end
                del cursor.records[bisect_right(cursor.records, ends[cursor] - 1, key=attrgetter("offset")) :]
                if cursor not in lineage and cursor.records:
                    events += self._decode(cursor)
            yield events + self._decode_lineage(lineage, ends)
            if before != [cursor.position for cursor in wanted]:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
                stuck = wanted[0]
                raise UserError(f"cannot read {_place(stuck, stuck.position)}: {stuck.error or 'no answer'}")

    def _decode(self, cursor: Cursor) -> list[Event]:
        records, cursor.records = cursor.records, []
        events, refused = decode_events([record.value or b"" for record in records], self._zone_of)
        if refused:
            for position, reason in refused:
                self._skip(f"{_place(cursor, records[position].offset)}: {reason}")
            bad = {position for position, _ in refused}
            records = [record for position, record in enumerate(records) if position not in bad]
        earliest = min(map(attrgetter("timestamp"), records), default=0)
        if max(map(time_of, events), default=0) <= earliest + CLOCK_TOLERANCE_MS:
            return events
        pairs = zip(events, records, strict=True)
        return [event for event, record in pairs if self._is_believable(event, cursor, record)]

    def _decode_lineage(self, cursors: list[Cursor], ends: dict[Cursor, int]) -> list[Event]:
        """In the order of publication, since a run may start in one partition and end in another."""
        unfinished = (c for c in cursors if c.position < ends[c])
        until = min((max((r.timestamp for r in c.records), default=-1) for c in unfinished), default=NEVER)
        ready: list[tuple[Cursor, Any]] = []
        for cursor in cursors:
            ready += [(cursor, record) for record in cursor.records if record.timestamp <= until]
            cursor.records = [record for record in cursor.records if record.timestamp > until]
        events = []
        for cursor, record in sorted(ready, key=lambda each: each[1].timestamp):
            found, refused = self._lineage.decode([record.value or b""])
            events += [event for event in found if self._is_believable(event, cursor, record)]
            for _, reason in refused:
                self._skip(f"{_place(cursor, record.offset)}: {reason}")
        return events

    def _is_believable(self, event: Event, cursor: Cursor, record: Any) -> bool:
        """The live tracker refused it too. Replayed, it would carry the clock into the future."""
        if record.timestamp <= 0 or time_of(event) <= record.timestamp + CLOCK_TOLERANCE_MS:
            return True
        at = format_time(time_of(event))
        self._skip(f"{_place(cursor, record.offset)}: its time, {at}, is over 5m after its arrival")
        return False


def _place(cursor: Cursor, offset: int) -> str:
    return f"{cursor.topic}/{cursor.partition} offset {offset}"


def _refuse_gap(cursor: Cursor, first: int, end: int) -> None:
    raise UserError(f"{_place(cursor, cursor.position)} was deleted while it was being read: replay again")
