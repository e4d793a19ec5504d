"""Reading the alert topics.

A reader takes every partition, and its caller keeps the position. Sharing partitions out over a group would
let two notifiers with different routes each miss half the pages.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

import msgspec

from tracker.model.alerts import Alert
from tracker.model.errors import UserError
from tracker.stream.cluster import Cluster, Topics

log = logging.getLogger(__name__)

_CHECK_SECONDS = 10
_BATCH_RECORDS = 5_000
_decode = msgspec.json.Decoder(Alert).decode


class AlertBatch(NamedTuple):
    """In order per pipeline. Each alert comes with the time it was written, which orders the partitions."""

    alerts: list[tuple[int, Alert]]
    # Reading from here goes on after these alerts.
    position: str
    # All that existed when reading began has been read.
    caught_up: bool
    # The position that was asked for is gone, so reading began again at the oldest record.
    missed: bool = False


async def read_alerts(
    cluster: Cluster, topics: Topics, position: str | None = None, group: str | None = None
) -> AsyncGenerator[AlertBatch, None]:
    """Committed alerts without end, with an empty batch each quiet second. `group` shows the reader's lag."""
    from aiokafka import AIOKafkaConsumer

    # In an outage it logs many errors a second. The one that we raise says it once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    consumer = AIOKafkaConsumer(
        **cluster.client_options(),
        group_id=group,
        enable_auto_commit=False,
        # Any other policy would hide that records were lost.
        auto_offset_reset="none",
        isolation_level="read_committed",
    )
    async with cluster.explaining_errors():
        try:
            await consumer.start()
            while True:
                async for batch in _read_until_partitions_change(consumer, topics, position, group):
                    position = batch.position
                    yield batch
        finally:
            await stop_consumer(consumer)


async def stop_consumer(consumer: Any) -> None:
    # While a broker is down, aiokafka's stop() ends early with the CancelledError of one of its own fetches,
    # which the caller would take for its own cancellation.
    await asyncio.gather(consumer.stop(), return_exceptions=True)
    await consumer._client.close()


async def _read_until_partitions_change(
    consumer: Any, topics: Topics, position: str | None, group: str | None
) -> AsyncGenerator[AlertBatch, None]:
    partitions = await _partitions(consumer, topics)
    consumer.assign(partitions)
    ends = await consumer.end_offsets(partitions)
    missed = await _seek(consumer, ends, position)
    caught_up, checked, committed = False, time.monotonic(), None
    while True:
        fetched = await consumer.getmany(timeout_ms=1000 if caught_up else 100, max_records=_BATCH_RECORDS)
        # Not the last record's offset: a transaction ends in a marker that is never handed to us.
        offsets = {each: await consumer.position(each) for each in partitions}
        caught_up = all(offsets[each] >= end for each, end in ends.items())
        position = msgspec.json.encode({_name(each): offset for each, offset in offsets.items()}).decode()
        yield AlertBatch(_decode_all(fetched), position, caught_up, missed)
        missed = False
        if time.monotonic() - checked < _CHECK_SECONDS:
            continue
        # This also fails when the cluster is gone, which a fetch never reports.
        if await _partitions(consumer, topics) != partitions:
            return
        if group and offsets != committed:
            await _commit(consumer, offsets)
        checked, committed = time.monotonic(), offsets


async def _partitions(consumer: Any, topics: Topics) -> list[Any]:
    from aiokafka import TopicPartition

    # Asked about a topic by name, some brokers would create it, with the wrong settings.
    metadata = await consumer._client.fetch_all_metadata()
    partitions = [
        TopicPartition(topic, number)
        for topic in topics.alert_topics
        for number in sorted(metadata.partitions_for_topic(topic) or ())
    ]
    if not partitions:
        raise UserError(f"there is no topic {topics.alerts}: check --app-id, or start the tracker first")
    return partitions


async def _seek(consumer: Any, ends: dict[Any, int], position: str | None) -> bool:
    """Go to the position. If part of it is gone, go to the start and return True."""
    stored = msgspec.json.decode(position or "{}", type=dict[str, int])
    starts = await consumer.beginning_offsets(list(ends))
    wanted = {each: stored.get(_name(each), start) for each, start in starts.items()}
    missed = not all(starts[each] <= offset <= ends[each] for each, offset in wanted.items())
    for each, offset in (starts if missed else wanted).items():
        consumer.seek(each, offset)
    return missed


async def _commit(consumer: Any, offsets: dict[Any, int]) -> None:
    from aiokafka.errors import KafkaError

    try:
        await consumer.commit(offsets)
    except KafkaError as error:
        log.warning("cannot commit the group's offsets, so its lag is out of date: %s", error)


def _name(partition: Any) -> str:
    return f"{partition.topic}/{partition.partition}"


def _decode_all(fetched: dict[Any, list[Any]]) -> list[tuple[int, Alert]]:
    alerts = []
    for partition, records in fetched.items():
        for record in records:
            try:
                alerts.append((record.timestamp, _decode(record.value or b"")))
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                log.warning("offset %d of %s is not an alert: %s", record.offset, _name(partition), error)
    return alerts
