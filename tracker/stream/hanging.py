"""Ends the transactions that a broker has forgotten to end.

Apache Kafka 4.4 skips the commit or abort marker of a partition that has no leader at that moment, as after
a crash of a cluster's only broker. The transaction then stays open there for ever, and readers of committed
records never get past it. Any later marker from the same producer ends it, so each takeover writes one.
"""

import logging
from typing import Any

from aiokafka import TopicPartition

from tracker.stream.cluster import Topics
from tracker.stream.reader import LATEST, Cursor, Reader, skip_to_start

log = logging.getLogger(__name__)


async def end_hanging_transaction(producer: Any, reader: Reader, topics: Topics, shard: int) -> None:
    """For a shard's producer that has just started, and so has no transaction that the broker knows of.

    The changelog decides. If it hangs, the checkpoint is aborted everywhere and made again from the input.
    If not, its state may count on its alerts, so they are committed. A wrong guess repeats and never loses.
    """
    partitions = [
        TopicPartition(topic, number)
        for topic in (*topics.alert_topics, topics.rejected, topics.commands)
        for number in await producer.partitions_for(topic)
    ]
    if hangs := await _hangs(reader, topics.changelog, shard):
        log.warning("aborting a transaction that the broker left open on %s/%d", topics.changelog, shard)
        partitions.append(TopicPartition(topics.changelog, shard))
    await producer.begin_transaction()
    for partition in partitions:
        producer._txn_manager.maybe_add_partition_to_txn(partition)
    await (producer.abort_transaction() if hangs else producer.commit_transaction())


async def _hangs(reader: Reader, topic: str, partition: int) -> bool:
    cursor = Cursor(topic, partition, (await reader.offsets([(topic, partition)], LATEST))[topic, partition])
    while cursor.end is None:
        await reader.fetch([cursor], 0, skip_to_start)
    return cursor.stable_end < cursor.end
