"""The checkpoint: a shard's alerts, refusals, changed state and input offsets, in one Kafka transaction."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat, starmap

from aiokafka import AIOKafkaProducer, TopicPartition

from tracker.core import keys
from tracker.live.session import AlertsKept, Commit, Session, encode_json
from tracker.model.alerts import Alert
from tracker.model.limits import MAX_KAFKA_RECORD_BYTES
from tracker.model.times import MINUTE, SECOND, format_time
from tracker.store.layout import CHANGELOG_OFFSET
from tracker.stream.batches import Outgoing, all_of, close_producer, java_hash, send_batches
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.hanging import end_hanging_transaction
from tracker.stream.reader import Reader

# The topic has them all; these few are for the API and the pages.
_RECENT_ALERTS = AlertsKept(per_checkpoint=250, blocks=2_000)
_BATCH_BYTES = 900 * 1024
_TIMEOUT_SECONDS = 30


@lru_cache(maxsize=4096)
def _minute(minutes: int) -> bytes:
    """Without its seconds and zone. Formatting a time costs more than all of an alert's other headers."""
    return format_time(minutes * MINUTE).encode()[:-3]


def _plain(key: bytes | None, value: bytes | None) -> Outgoing:
    return key, value, []


class ShardWriter:
    """Starting one fences the shard's last owner, and settles any transaction that it left open."""

    def __init__(self, cluster: Cluster, topics: Topics, shard: int) -> None:
        self._topics = topics
        self._shard = shard
        self._fixed_headers = [
            ("ce_specversion", b"1.0"),
            ("ce_source", f"/freshness/{topics.app_id}".encode()),
            ("content-type", b"application/json"),
        ]
        self._producer = AIOKafkaProducer(
            **cluster.client_options(),
            transactional_id=f"{topics.app_id}-shard-{shard}",
            transaction_timeout_ms=2 * _TIMEOUT_SECONDS * 1000,
            request_timeout_ms=_TIMEOUT_SECONDS * 1000 // 2,
            # aiokafka runs lz4 at its slowest level, which would take an eighth of a backlog's time.
            compression_type="snappy",
            max_batch_size=_BATCH_BYTES,
            max_request_size=MAX_KAFKA_RECORD_BYTES,
            retry_backoff_ms=20,
        )

    async def start(self, log_reader: Reader) -> None:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await self._producer.start()
            for topic in (self._topics.changelog, *self._topics.alert_topics):
                await self._producer.partitions_for(topic)
            await end_hanging_transaction(self._producer, log_reader, self._topics, self._shard)

    async def close(self) -> None:
        await close_producer(self._producer)

    async def commit(self, commit: Commit, offsets: Mapping[tuple[str, int], int]) -> int:
        """Gives the changelog offset of the position record. After any error, this writer is spent."""
        topics, producer = self._topics, self._producer
        alerts: defaultdict[tuple[str, int], list[tuple[Alert, bytes]]] = defaultdict(list)
        counts = {topic: len(await producer.partitions_for(topic)) for topic in topics.alert_topics}
        for each in commit.alerts:
            topic = topics.routes.get(each[0].type, topics.alerts)
            alerts[topic, java_hash(each[0].pipeline)[1] % counts[topic]].append(each)
        # Iterators, so that each record is made when it is packed, and is gone right after.
        outgoing: list[tuple[tuple[str, int], Iterable[Outgoing]]]
        outgoing = [(where, starmap(self._record, found)) for where, found in alerts.items()]
        for topic, values in ((topics.rejected, commit.refusals), (topics.commands, commit.commands)):
            if values:
                outgoing.append(((topic, 0), map(_plain, repeat(None), map(encode_json, values))))
        assert next(reversed(commit.records)) == keys.POSITION
        state = starmap(_plain, commit.records.items())
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await producer.begin_transaction()
            # Every send is awaited first: aiokafka would commit a transaction with a failed batch in it.
            position_offset, *_ = await all_of(
                send_batches(producer, topics.changelog, self._shard, state),
                *(send_batches(producer, *where, records) for where, records in outgoing),
                self._send_offsets(offsets),
            )
            await producer.commit_transaction()
        return int(position_offset)

    async def _send_offsets(self, offsets: Mapping[tuple[str, int], int]) -> None:
        """For Kafka's own lag tools. Recovery uses the offsets in the position record."""
        if offsets:
            by_partition = {TopicPartition(*where): offset for where, offset in offsets.items()}
            await self._producer.send_offsets_to_transaction(by_partition, self._topics.app_id)

    def _record(self, alert: Alert, value: bytes) -> Outgoing:
        key = java_hash(alert.pipeline)[0]
        headers = [
            *self._fixed_headers,
            ("ce_id", alert.id.encode()),
            ("ce_type", f"freshness.{alert.type}.{alert.state}".encode()),
            ("ce_subject", key),
            ("ce_time", b"%s%02dZ" % (_minute(alert.at_ms // MINUTE), alert.at_ms // SECOND % 60)),
        ]
        return key, value, headers


async def start_writers(writers: Iterable[ShardWriter], log_reader: Reader) -> None:
    await all_of(*(writer.start(log_reader) for writer in writers))


async def checkpoint(
    session: Session, writers: Mapping[int, ShardWriter], offsets: Mapping[tuple[str, int], int]
) -> None:
    """Kafka first and the disk after it, so that the disk is never ahead. After an error, recover."""
    commits = session.prepare(_RECENT_ALERTS)
    count = session.engine.roster.shard_count
    shares = {shard: {at: n for at, n in offsets.items() if at[1] % count == shard} for shard in commits}
    written = await all_of(
        *(writers[shard].commit(commit, shares[shard]) for shard, commit in commits.items())
    )
    for commit, offset in zip(commits.values(), written, strict=True):
        commit.records[CHANGELOG_OFFSET] = b"%d" % offset
    session.store(commits)
