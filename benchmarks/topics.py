"""The harness's own use of Kafka. It goes through librdkafka, so it shares no client with the product."""

import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks.processes import wait_for
from dev.broker import Broker

PARTITIONS = 8
TIMEOUT = 30


def add_broker_option(parser):
    parser.add_argument("--broker", metavar="HOST:PORT", help="use this broker instead of starting one")


@contextmanager
def connect(address):
    if address:
        yield Kafka(address)
        return
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(folder, quick_start=False) as broker:
        yield Kafka(broker.address)


class Kafka:
    def __init__(self, address):
        self.address = address
        self._settings = {"bootstrap.servers": address, "log_level": 2}
        self._admin = AdminClient(self._settings)

    def topics(self):
        return self._admin.list_topics(timeout=TIMEOUT).topics

    def create(self, topic):
        # Backlogs carry old record timestamps, which retention would otherwise delete.
        wanted = NewTopic(topic, PARTITIONS, config={"retention.ms": "-1"})
        self._admin.create_topics([wanted])[topic].result(TIMEOUT)
        wait_for(lambda: self._has_leaders(topic), f"{topic} had leaders", seconds=TIMEOUT)

    def _has_leaders(self, topic):
        try:
            return topic in self.topics() and self.end_offsets(topic)
        except KafkaException:
            return False

    def delete(self, name_part):
        if doomed := [topic for topic in self.topics() if name_part in topic]:
            for deletion in self._admin.delete_topics(doomed).values():
                deletion.result(TIMEOUT)

    @contextmanager
    def scratch(self):
        """A new app id and a folder. The folder and every topic named after the id are removed afterwards."""
        app_id = f"bench{uuid.uuid4().hex[:12]}"
        try:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                yield app_id, Path(folder)
        finally:
            self.delete(app_id)

    def producer(self, linger_ms):
        """Keys are hashed as the Java client hashes them."""
        tuning = {"linger.ms": linger_ms, "partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer(self._settings | tuning | {"sticky.partitioning.linger.ms": 5})

    def publish(self, topic, records):
        """Send (timestamp, key, value) triples as a bulk producer does, in batches of up to 1 MB."""
        producer = self.producer(linger_ms=50)
        for count, (timestamp, key, value) in enumerate(records, 1):
            producer.produce(topic, value, key, timestamp=timestamp)
            # The first flush waits for metadata: unkeyed records queued before it would share one partition.
            if count % 50_000 == 1:
                producer.flush()
        producer.flush()

    def _consumer(self, group="bench-reader", isolation="read_committed"):
        tuning = {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "enable.partition.eof": True}
        identity = {"group.id": group, "enable.auto.commit": False, "isolation.level": isolation}
        return closing(Consumer(self._settings | tuning | identity))

    def _partitions(self, topic):
        return [TopicPartition(topic, number, 0) for number in sorted(self.topics()[topic].partitions)]

    def end_offsets(self, topic):
        request = dict.fromkeys(self._partitions(topic), OffsetSpec.latest())
        ends = {part.partition: end for part, end in self._admin.list_offsets(request).items()}
        return [ends[number].result(TIMEOUT).offset for number in sorted(ends)]

    @contextmanager
    def committed_to_end(self, group, topics):
        """Gives a function that says whether the group has committed all that the topics now hold."""
        ends = {(t, number): end for t in topics for number, end in enumerate(self.end_offsets(t)) if end}
        # This level makes the client answer at once during a transaction; pending offsets stay hidden.
        with self._consumer(group, "read_uncommitted") as consumer:

            def at_end():
                offsets = consumer.committed([TopicPartition(*part) for part in ends], TIMEOUT)
                return all(each.offset >= ends[each.topic, each.partition] for each in offsets)

            yield at_end

    @contextmanager
    def reader(self, topic):
        """A consumer of committed records, from the topic's start."""
        with self._consumer() as consumer:
            consumer.assign(self._partitions(topic))
            yield consumer

    def read(self, topic):
        """Every committed (partition, key, value) that the topic holds, in order within each partition."""
        unfinished = {each.partition for each in self._partitions(topic)}
        with self.reader(topic) as consumer:
            while unfinished:
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        yield message.partition(), message.key(), message.value()
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    else:
                        raise KafkaException(message.error())
