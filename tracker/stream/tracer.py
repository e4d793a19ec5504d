"""The Kafka topic at either end of a tracer."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from tracker.model.errors import UserError
from tracker.stream.cluster import Cluster

_POLL_MS = 100
_STOP_SECONDS = 0.5
_stopping: set[asyncio.Task[None]] = set()


class TracerTopic:
    """Connects on first use. Reads with no consumer group, so it leaves no trace on the cluster."""

    def __init__(self, cluster: Cluster, topic: str, key: str | None, lookback_ms: int) -> None:
        self._options = cluster.client_options()
        self._topic = topic
        self._key = key.encode() if key else None
        self._lookback_ms = lookback_ms
        self._client: Any = None
        # The next offset to read. Kept here, so that a new connection goes on where the last one stopped.
        self._offsets: dict[TopicPartition, int] = {}

    async def send(self, value: bytes) -> None:
        try:
            if self._client is None:
                self._client = AIOKafkaProducer(**self._options, acks="all")
                await self._client.start()
            await self._require_topic(self._client.client)
            await self._client.send_and_wait(self._topic, value, self._key)
        except BaseException:
            await self.close()
            raise

    async def new_values(self) -> AsyncIterator[list[bytes]]:
        """The committed values with our key, from the last call up to the topic's present end."""
        try:
            if self._client is None:
                self._client = AIOKafkaConsumer(
                    **self._options,
                    enable_auto_commit=False,
                    auto_offset_reset="earliest",
                    isolation_level="read_committed",
                    fetch_max_wait_ms=_POLL_MS,
                )
                await self._client.start()
            consumer = self._client
            ends = await self._assign(consumer)
            while behind := [each for each, end in ends.items() if self._offsets[each] < end]:
                batches = await consumer.getmany(*behind, timeout_ms=_POLL_MS)
                yield [
                    record.value
                    for records in batches.values()
                    for record in records
                    if record.value and (self._key is None or record.key == self._key)
                ]
                # Not the last record's offset: transaction markers take offsets too.
                self._offsets |= {each: await consumer.position(each) for each in behind}
            # Or it would go on polling the broker until the next read.
            consumer.pause(*ends)
        except BaseException:
            await self.close()
            raise

    async def _assign(self, consumer: Any) -> dict[TopicPartition, int]:
        partitions = await self._require_topic(consumer._client)
        if set(partitions) != consumer.assignment():
            consumer.assign(partitions)
        ends: dict[TopicPartition, int] = await consumer.end_offsets(partitions)
        # An offset past the end means that the topic was made anew.
        if unread := [each for each in partitions if self._offsets.get(each, ends[each] + 1) > ends[each]]:
            since_ms = int(time.time() * 1000) - self._lookback_ms
            for each, found in (await consumer.offsets_for_times(dict.fromkeys(unread, since_ms))).items():
                # A quiet topic's last record still says how old it is; a marker may follow it.
                self._offsets[each] = found.offset if found else max(ends[each] - 2, 0)
        for each in partitions:
            consumer.seek(each, self._offsets[each])
        consumer.resume(*partitions)
        return ends

    async def _require_topic(self, client: Any) -> list[TopicPartition]:
        # Asking for this topic by name would create it, on brokers that allow that.
        known = client.cluster.partitions_for_topic(self._topic)
        numbers = known or (await client.fetch_all_metadata()).partitions_for_topic(self._topic)
        if not numbers:
            raise UserError(f"the topic {self._topic} does not exist")
        return [TopicPartition(self._topic, number) for number in numbers]

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            # A producer waits for its unsent records, which takes long if the broker is gone.
            stopping = asyncio.create_task(client.stop())
            _stopping.add(stopping)
            stopping.add_done_callback(_stopping.discard)
            await asyncio.wait([stopping], timeout=_STOP_SECONDS)
