"""Puts events on the input topics, keyed by pipeline."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import lru_cache
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2

from tracker.formats.parcels import Parcel
from tracker.model.events import Landing, Observation, Run
from tracker.model.limits import MAX_LINEAGE_EVENT_BYTES, MAX_PIPELINES
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.topics import ensure_topics

# Below the 1 MB that brokers accept by default, even for records that do not compress.
_BATCH_BYTES = 512 * 1024


@lru_cache(maxsize=MAX_PIPELINES)
def _hash(key: str) -> tuple[bytes, int]:
    """As Java's producer hashes, which is also where the tracker keeps the pipeline."""
    encoded = key.encode()
    return encoded, murmur2(encoded) & 0x7FFFFFFF


class Publisher:
    """Each call returns once Kafka has acknowledged all its records. The topics must exist.

    Failures are aiokafka's errors; commands wrap the block in `cluster.explaining_errors()`.
    """

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics

    async def __aenter__(self) -> Self:
        self._producer = AIOKafkaProducer(
            **self._cluster.client_options(),
            enable_idempotence=True,
            compression_type="snappy",
            max_batch_size=_BATCH_BYTES,
            max_request_size=2 * MAX_LINEAGE_EVENT_BYTES,
        )
        async with AsyncExitStack() as on_failure:
            on_failure.push_async_callback(self._producer.stop)
            await self._producer.start()
            on_failure.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._producer.stop()

    async def publish(self, events: Iterable[Run | Landing | Observation]) -> None:
        by_topic = defaultdict(list)
        for event in events:
            topic = self._topics.landings if isinstance(event, Landing) else self._topics.runs
            by_topic[topic].append((event.pipeline, msgspec.json.encode(event)))
        for topic, records in by_topic.items():
            await self.publish_records(topic, records)

    async def publish_records(self, topic: str, records: Iterable[tuple[str, bytes]]) -> None:
        """Records are (key, value), and those with one key keep their order."""
        count = len(await self._producer.partitions_for(topic))
        by_partition: list[list[tuple[bytes, bytes]]] = [[] for _ in range(count)]
        for key, value in records:
            encoded, hashed = _hash(key)
            by_partition[hashed % count].append((encoded, value))
        await asyncio.gather(
            *(self._send(topic, partition, share) for partition, share in enumerate(by_partition) if share)
        )

    async def _send(self, topic: str, partition: int, records: list[tuple[bytes, bytes]]) -> None:
        # Whole batches: `send` costs a future and a partition look-up for each record.
        batch: Any = self._producer.create_batch()
        for key, value in records:
            if batch.append(timestamp=None, key=key, value=value) is None:
                await (await self._producer.send_batch(batch, topic, partition=partition))
                batch = self._producer.create_batch()
                batch.append(timestamp=None, key=key, value=value)
        await (await self._producer.send_batch(batch, topic, partition=partition))


async def publish_parcels(cluster: Cluster, topics: Topics, parcels: Iterable[Parcel]) -> int:
    """Creates the topics if they are missing, and gives the number of records published."""
    # A topic that was just created makes the producer warn of retries. Real failures are raised.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    count = 0
    async with cluster.explaining_errors():
        await ensure_topics(cluster, topics)
        async with Publisher(cluster, topics) as publisher:
            for role, keys, values in parcels:
                await publisher.publish_records(getattr(topics, role), zip(keys, values, strict=True))
                count += len(values)
    return count
