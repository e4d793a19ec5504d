"""Puts events on the input topics, keyed by pipeline."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Self

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaTimeoutError

from tracker.formats.parcels import Parcel
from tracker.model.errors import UserError
from tracker.model.events import Landing, Observation, Run
from tracker.model.limits import MAX_LINEAGE_EVENT_BYTES
from tracker.stream.batches import Outgoing, all_of, close_producer, java_hash, send_batches
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.topics import ensure_topics

# Below the 1 MB that brokers accept by default, even for records that do not compress.
_BATCH_BYTES = 512 * 1024
# An idempotent producer would retry for ever. Long enough for a cluster to elect a new leader.
TIMEOUT_SECONDS = 30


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
            on_failure.push_async_callback(close_producer, self._producer)
            await self._producer.start()
            on_failure.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await close_producer(self._producer)

    async def publish(self, events: Iterable[Run | Landing | Observation]) -> None:
        by_topic = defaultdict(list)
        for event in events:
            topic = self._topics.landings if isinstance(event, Landing) else self._topics.runs
            by_topic[topic].append((event.pipeline, msgspec.json.encode(event)))
        for topic, records in by_topic.items():
            await self.publish_records(topic, records)

    async def publish_records(self, topic: str, records: Iterable[tuple[str, bytes]]) -> None:
        """Records are (key, value), and those with one key keep their order."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                count = len(await self._producer.partitions_for(topic))
                shares: defaultdict[int, list[Outgoing]] = defaultdict(list)
                for key, value in records:
                    encoded, hashed = java_hash(key)
                    shares[hashed % count].append((encoded, value, []))
                await all_of(*(send_batches(self._producer, topic, *share) for share in shares.items()))
        except TimeoutError:
            raise KafkaTimeoutError(f"no acknowledgement for {topic} in {TIMEOUT_SECONDS} s") from None


async def publish_parcels(cluster: Cluster, topics: Topics, parcels: Iterable[Parcel]) -> int:
    """Creates the topics if they are missing, and gives the number of records published."""
    # A topic that was just created makes the producer warn of retries. Real failures are raised.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    count = 0
    try:
        async with cluster.explaining_errors():
            await ensure_topics(cluster, topics)
            async with Publisher(cluster, topics) as publisher:
                for role, keys, values in parcels:
                    await publisher.publish_records(getattr(topics, role), zip(keys, values, strict=True))
                    count += len(values)
    except UserError as error:
        if count:
            raise UserError(f"{error}. {count} events were sent; sending them again is harmless") from None
        raise
    return count
