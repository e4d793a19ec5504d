"""Reads committed records a whole batch at a time, and knows how far each partition has been read.

aiokafka's consumer builds an object for each record, which alone costs more than everything the tracker does
with it, and it does not say when a partition was last seen to have nothing more. So this sends the fetch
requests itself, through aiokafka's client, protocol classes and compiled record parser.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Self

from aiokafka import TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import KafkaError, NoError, OffsetOutOfRangeError, for_code
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from tracker.live.session import wall_ms
from tracker.stream.cluster import Cluster

EARLIEST, LATEST = -2, -1

_READ_COMMITTED = 1
_PARTITION_BYTES = 1024 * 1024
_RESPONSE_BYTES = 16 * 1024 * 1024
# Unpacked from one response. Well-compressed batches would otherwise swell without bound.
_MOST_RECORDS = 20_000
_MOST_UNPACKED_BYTES = 16 * 1024 * 1024
_REQUEST_TIMEOUT_MS = 10_000
_RETRY_SECONDS = 0.2


@dataclass(eq=False)
class Cursor:
    topic: str
    partition: int
    # The next offset to fetch.
    position: int
    # Fetched and not yet taken. Each has offset, timestamp, key and value.
    records: list[Any] = field(default_factory=list)
    # Of a lazy reader: what follows `records`, still packed, response by response.
    packed: deque[Iterator[Any]] = field(default_factory=deque)
    # As of the last answer: the end of the partition, and of what is outside any open transaction.
    end: int | None = None
    stable_end: int = 0
    # Everything published before this time has been fetched.
    complete_ms: int = 0
    received_ms: int = 0
    error: str | None = None

    @property
    def next_offset(self) -> int:
        """Of the first record that has not been taken."""
        offset: int = self.records[0].offset if self.records else self.position
        return offset

    @property
    def has_more(self) -> bool:
        """Whether a fetch would bring anything at once."""
        return self.end is None or self.position < self.stable_end

    def unpack(self, wanted: int) -> None:
        """Fill `records` up to this many."""
        while self.packed and (missing := wanted - len(self.records)) > 0:
            self.records += islice(self.packed[0], missing)
            if len(self.records) < wanted:
                self.packed.popleft()


# Called with the cursor and the partition's first and end offsets, when its position is outside them.
OutOfRange = Callable[[Cursor, int, int], None]


def skip_to_start(cursor: Cursor, first: int, end: int) -> None:
    cursor.position = first


class Reader:
    def __init__(self, cluster: Cluster, topics: Sequence[str], *, lazy: bool = False) -> None:
        """A lazy reader leaves unpacking to its caller, who can then use each record while it is in cache."""
        self._cluster = cluster
        self._lazy = lazy
        self._topics = topics

    async def __aenter__(self) -> Self:
        self._client = AIOKafkaClient(
            **self._cluster.client_options(), request_timeout_ms=_REQUEST_TIMEOUT_MS
        )
        async with AsyncExitStack() as on_failure:
            on_failure.push_async_callback(self._client.close)
            await self._client.bootstrap()
            await self._client.set_topics(self._topics)
            on_failure.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def partitions(self) -> list[tuple[str, int]]:
        """As the cluster lists them right now."""
        if not await self._client.force_metadata_update():
            raise KafkaError("no broker answers")
        known = self._client.cluster.partitions_for_topic
        if missing := [topic for topic in self._topics if not known(topic)]:
            raise KafkaError(f"missing, or not ours to read: {', '.join(missing)}")
        return [(topic, partition) for topic in self._topics for partition in sorted(known(topic))]

    async def existing(self, topics: Sequence[str]) -> list[tuple[str, int]]:
        """The partitions of those that exist. Asking creates none."""
        known = (await self._client.fetch_all_metadata()).partitions_for_topic
        return [(topic, partition) for topic in topics for partition in sorted(known(topic) or ())]

    async def offsets(self, partitions: Iterable[tuple[str, int]], at: int) -> dict[tuple[str, int], int]:
        """`EARLIEST`, `LATEST`, or the first offset from a timestamp on, which is -1 if there is none."""
        found: dict[tuple[str, int], int] = {}
        for topic, partition in partitions:
            async with asyncio.timeout(_REQUEST_TIMEOUT_MS / 1000):
                while (offset := await self._offset(topic, partition, at)) is None:
                    await asyncio.sleep(_RETRY_SECONDS / 4)
                    await self._client.force_metadata_update()
            found[topic, partition] = offset
        return found

    async def _offset(self, topic: str, partition: int, at: int) -> int | None:
        leader = self._leader(topic, partition)
        if leader is None:
            return None
        response = await self._client.send(leader, OffsetRequest(-1, 0, [(topic, [(partition, at)])]))
        _, code, _, offset, *_ = response.topics[0][1][0]
        error = for_code(code)
        if error is not NoError and not error.retriable:
            raise error(topic)
        return offset if error is NoError else None

    async def fetch(self, cursors: Sequence[Cursor], wait_ms: int, out_of_range: OutOfRange) -> None:
        """One round. A partition that cannot be read gets an `error`, and the others go on."""
        by_leader = defaultdict(list)
        # A full response leaves out the partitions that are asked for last, so they take turns.
        for cursor in sorted(cursors, key=lambda each: each.complete_ms):
            by_leader[self._leader(cursor.topic, cursor.partition)].append(cursor)
        await asyncio.gather(*(self._fetch_from(*each, wait_ms, out_of_range) for each in by_leader.items()))
        if any(cursor.error for cursor in cursors):
            await asyncio.sleep(_RETRY_SECONDS)
            await self._client.force_metadata_update()

    def _leader(self, topic: str, partition: int) -> int | None:
        leader: int | None = self._client.cluster.leader_for_partition(TopicPartition(topic, partition))
        return None if leader == -1 else leader

    async def _fetch_from(
        self, leader: int | None, cursors: list[Cursor], wait_ms: int, out_of_range: OutOfRange
    ) -> None:
        wanted = defaultdict(list)
        for cursor in cursors:
            wanted[cursor.topic].append((cursor.partition, cursor.position, _PARTITION_BYTES))
        request = FetchRequest(wait_ms, 1, _RESPONSE_BYTES, _READ_COMMITTED, list(wanted.items()))
        sent_ms = wall_ms()
        try:
            if leader is None:
                raise KafkaError("it has no leader")
            response = await self._client.send(leader, request)
        except KafkaError as error:
            for cursor in cursors:
                cursor.error = str(error)
            return
        by_name = {(cursor.topic, cursor.partition): cursor for cursor in cursors}
        for topic, answers in response.topics:
            for partition, code, end, stable_end, *rest in answers:
                cursor, failure = by_name[topic, partition], for_code(code)
                cursor.error = None if failure in (NoError, OffsetOutOfRangeError) else failure.__name__
                if failure is OffsetOutOfRangeError:
                    bounds = [await self.offsets([(topic, partition)], at) for at in (EARLIEST, LATEST)]
                    out_of_range(cursor, *(each[topic, partition] for each in bounds))
                elif failure is NoError:
                    cursor.end, cursor.stable_end, cursor.received_ms = end, stable_end, wall_ms()
                    # Version 11 put the preferred replica between these two.
                    aborted, data = rest[-3 if response.API_VERSION >= 11 else -2], rest[-1]
                    if data:
                        batches = _committed(cursor, data, aborted or [])
                        if self._lazy:
                            cursor.packed.append(chain(*batches))
                        else:
                            _unpack(cursor, batches)
                    if cursor.position >= end:
                        cursor.complete_ms = sent_ms


def _unpack(cursor: Cursor, batches: Iterable[Iterable[Any]]) -> None:
    unpacked = 0
    for batch in batches:
        if records := list(batch):
            cursor.records += records
            unpacked += len(records) * len(records[0].value or b"")
        if len(cursor.records) >= _MOST_RECORDS or unpacked >= _MOST_UNPACKED_BYTES:
            return


def _committed(cursor: Cursor, data: bytes, aborted: list[tuple[int, int]]) -> Iterator[Iterable[Any]]:
    """The batches that count. The cursor's position is moved past each before it is given."""
    upcoming = sorted(aborted, key=lambda each: each[1], reverse=True)
    aborting: set[int] = set()
    batches = MemoryRecords(data)
    while batches.has_next():
        batch, start = batches.next_batch(), cursor.position
        if not batch.validate_crc():
            cursor.error = f"the batch at offset {start} is corrupt"
            return
        cursor.position = max(start, batch.next_offset)
        while upcoming and upcoming[-1][1] < batch.next_offset:
            aborting.add(upcoming.pop()[0])
        if batch.is_control_batch:
            marker = next(iter(batch), None)
            if marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER:
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            yield batch if batch.base_offset >= start else [each for each in batch if each.offset >= start]
