"""Writing to Kafka a whole batch at a time: `send` costs a future and a partition look-up for each record."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from aiokafka.errors import KafkaError
from aiokafka.partitioner import murmur2

from tracker.model.limits import MAX_PIPELINES

Headers = list[tuple[str, bytes]]
Outgoing = tuple[bytes | None, bytes | None, Headers]


@lru_cache(maxsize=MAX_PIPELINES)
def java_hash(key: str) -> tuple[bytes, int]:
    """The key's bytes, and what Java's producer takes modulo the partitions."""
    encoded = key.encode()
    return encoded, murmur2(encoded) & 0x7FFFFFFF


async def send_batches(producer: Any, topic: str, partition: int, records: Iterable[Outgoing]) -> int:
    """Returns once every record is acknowledged, with the offset of the last."""
    batch, sent = producer.create_batch(), []
    for key, value, headers in records:
        if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
            sent.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
            batch.append(timestamp=None, key=key, value=value, headers=headers)
    sent.append(await producer.send_batch(batch, topic, partition=partition))
    last = (await all_of(*sent))[-1]
    if last is None or last.offset < 0:
        raise KafkaError(f"the broker gave no offset for a write to {topic}")
    return int(last.offset + batch.record_count() - 1)


async def close_producer(producer: Any) -> None:
    # `stop` alone would try to deliver what is unacknowledged for as long as the broker is away.
    with suppress(Exception):
        await asyncio.wait_for(producer.stop(), 0.5)
    if task := producer._sender.sender_task:
        task.cancel()
    await producer.client.close()


async def all_of(*awaitables: Any) -> list[Any]:
    """Like `gather`, but a failure leaves none of the others running."""
    tasks = [asyncio.ensure_future(each) for each in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
