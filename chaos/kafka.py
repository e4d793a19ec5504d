"""The harness's own dealings with the broker, through librdkafka: a client that the product does not use."""

import logging
import subprocess
import sys
import time
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from chaos.fleet import PATIENCE_SECONDS, SHARDS, ChaosError

APP_ID = "chaos"
RUNS, LANDINGS, ALERTS, REJECTED, CHANGELOG = (
    f"{APP_ID}.{role}" for role in ("runs", "landings", "alerts", "rejected", "changelog")
)
# Unlike each other, and unlike the shards.
FIRST_PARTITIONS = {RUNS: 5, LANDINGS: 2}

# Its complaints about a broker that was stopped on purpose would bury the report.
_quiet = logging.getLogger("chaos.librdkafka")
_quiet.disabled = True


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    arrival_ms: int
    key: bytes | None
    value: bytes


class Kafka:
    def __init__(self, address):
        self.address = address
        self.settings = {"bootstrap.servers": address, "logger": _quiet, "reconnect.backoff.max.ms": 500}
        self.partitions = dict(FIRST_PARTITIONS)

    def create_topics(self):
        admin, by_broker = AdminClient(self.settings), {"message.timestamp.type": "LogAppendTime"}
        inputs = [NewTopic(topic, count, 1, config=by_broker) for topic, count in self.partitions.items()]
        _await(admin.create_topics(inputs))
        command = ["topics", "create", "--broker", self.address, "--app-id", APP_ID, "--shards", str(SHARDS)]
        subprocess.run([sys.executable, "-m", "tracker", *command], check=True, capture_output=True)
        # The cleaner is at work all through the run, as it would be over weeks.
        eager = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in (("segment.ms", "4000"), ("min.cleanable.dirty.ratio", "0.1"))
        ]
        _await(
            admin.incremental_alter_configs([ConfigResource("topic", CHANGELOG, incremental_configs=eager)])
        )

    def add_partition(self, topic):
        admin = AdminClient(self.settings)
        _await(admin.create_partitions([NewPartitions(topic, self.partitions[topic] + 1)]))
        self.partitions[topic] += 1

    def committed(self, topic, only_partition=None):
        """What a read_committed consumer sees, in order within each partition."""
        consumer = Consumer(
            self.settings
            | {"group.id": "judge", "enable.auto.commit": False, "enable.partition.eof": True}
            | {"isolation.level": "read_committed", "fetch.wait.max.ms": 10}
        )
        try:
            unread = set(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
            if only_partition is not None:
                unread = {only_partition}
            consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
            records, deadline = [], time.monotonic() + PATIENCE_SECONDS
            while unread:
                if time.monotonic() > deadline:
                    raise ChaosError(f"cannot read {topic} to its end")
                for each in consumer.consume(10_000, 0.05):
                    if not each.error():
                        where = (topic, each.partition(), each.offset())
                        records.append(Record(*where, each.timestamp()[1], each.key(), each.value()))
                    elif each.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(each.partition())
            return records
        finally:
            consumer.close()


def _await(futures):
    for future in futures.values():
        future.result(PATIENCE_SECONDS)
