"""Traffic that is built to cause known alerts. A pipeline's name says what it does."""

import itertools
import random
import threading
import time
from collections import deque

import orjson
from confluent_kafka import Producer

from chaos.fleet import PATIENCE_SECONDS, ChaosError
from chaos.kafka import FIRST_PARTITIONS, LANDINGS, RUNS

HOUR_MS = 3_600_000
THRESHOLDS_MS = {
    # Never stops. It outlasts a broker restart but not the outage, which must page nobody all the same.
    "healthy": 45_000,
    # Pauses for longer than its threshold, again and again: with runs, and with landings.
    "flaky": 3_000,
    "landing": 3_000,
    # Runs once, so its breach stays open and somebody has to be told.
    "doomed": 2_000,
    # Now and then succeeds without rows, or claims data from the future.
    "silent": 24 * HOUR_MS,
    "skewed": 24 * HOUR_MS,
}
CONTRACTS = "pipelines:\n" + "".join(
    f'  "{family}-*": {{owner: {family}, service_levels: {{freshness: {limit // 1000}s}}}}\n'
    for family, limit in THRESHOLDS_MS.items()
)
# In every record that the tracker has to refuse.
GARBAGE = b"garbage"

_TICK_SECONDS = 0.1
_HEALTHY, _PAUSING, _CHECKED = 200, 12, 6
# Rare, since a steady flow of old events is an import, which keeps held alerts waiting.
_OLD_DUPLICATES_EVERY_TICKS = 200


def now_ms():
    return time.time_ns() // 1_000_000


class Workload:
    def __init__(self, kafka, seed, events_per_second):
        # Set while the producer is cut off: it keeps its events, and sends them when it is back.
        self.cut_off = False
        # Set at the end, when only the healthy pipelines go on.
        self.calm = False
        self._kafka = kafka
        self._random = random.Random(seed)
        self._per_tick = max(int(events_per_second * _TICK_SECONDS), 10)
        self._healthy = itertools.cycle(f"healthy-{number}" for number in range(_HEALTHY))
        self._ids = itertools.count()
        self._pauses = {}
        self._last_good_ms = {}
        self._outbox = deque()
        self._recent, self._old = deque(maxlen=500), []
        self._failures = []
        self._producer = Producer(
            kafka.settings
            | {"enable.idempotence": True, "message.timeout.ms": 0, "queue.buffering.max.messages": 0}
            | {"topic.metadata.refresh.interval.ms": 500, "on_delivery": self._on_failure}
            | {"delivery.report.only.error": True, "sticky.partitioning.linger.ms": 0}
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def flush(self):
        if self._producer.flush(PATIENCE_SECONDS) or self._failures:
            raise ChaosError(f"the workload was not delivered: {self._failures[:3]}")

    def abort_a_transaction(self, open_seconds):
        """Its records would all cause alerts or refusals. The same producer then commits one."""
        producer = Producer(self._kafka.settings | {"transactional.id": f"upstream-{next(self._ids)}"})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        for number in range(self._kafka.partitions[RUNS]):
            producer.produce(RUNS, self._run_of(f"healthy-{number}", now_ms(), rows=0), partition=number)
            producer.produce(RUNS, self._run_of(f"doomed-aborted-{number}", now_ms()), partition=number)
            producer.produce(RUNS, GARBAGE, partition=number)
        producer.flush(PATIENCE_SECONDS)
        time.sleep(open_seconds)
        producer.abort_transaction(PATIENCE_SECONDS)
        producer.begin_transaction()
        producer.produce(RUNS, self._run_of(f"doomed-{next(self._ids)}", now_ms()), partition=0)
        producer.commit_transaction(PATIENCE_SECONDS)

    def _on_failure(self, error, _):
        if error:
            self._failures.append(error)

    def _run(self):
        for tick in itertools.count():
            now = now_ms()
            self._stay_healthy(now, tick)
            if not self.calm:
                self._make_trouble(now, tick)
            while self._outbox and not self.cut_off:
                topic, value, key, partition = self._outbox.popleft()
                self._producer.produce(topic, value, key, partition)
            self._producer.poll(0)
            if self._stopping.wait(_TICK_SECONDS):
                return

    def _stay_healthy(self, now, tick):
        chance = self._random.random
        for name in itertools.islice(self._healthy, self._per_tick):
            late_ms = self._random.randrange(20_000) if chance() < 0.03 else 0
            status = "failed" if chance() < 0.02 else "success"
            self._send(
                RUNS, self._run_of(name, now - late_ms, status=status), name if chance() < 0.5 else None
            )
        self._old.append(self._random.choice(self._recent))
        self._outbox += self._random.choices(self._recent, k=3)
        if tick % _OLD_DUPLICATES_EVERY_TICKS == 0 and not self.calm:
            # These are only known for duplicates if the stored history has survived.
            self._outbox += self._random.choices(self._old, k=100)

    def _make_trouble(self, now, tick):
        for number in range(tick % 4, _PAUSING, 4):
            if self._is_working(name := f"flaky-{number}", now):
                self._send(RUNS, self._run_of(name, now))
            if self._is_working(name := f"landing-{number}", now):
                landing = {"partition_start_ms": now - 1000, "landed_ms": now, "max_event_time_ms": now}
                self._send(LANDINGS, orjson.dumps({"pipeline": name, "row_count": 5, **landing}))
        number = tick % _CHECKED
        self._check(f"silent-{number}", number, now, rows=0)
        self._check(f"skewed-{number}", number, now, ahead_ms=HOUR_MS)
        if tick % 20 == 0:
            self._send(RUNS, self._run_of(f"doomed-{next(self._ids)}", now))
        if tick % 10 == 0:
            from_tomorrow = self._run_of("healthy-0", now + 24 * HOUR_MS, run_id=GARBAGE.decode())
            bad = [b"\xff" + GARBAGE, b'{"pipeline": "' + GARBAGE + b'"}', from_tomorrow]
            self._send(self._random.choice([RUNS, LANDINGS]), self._random.choice(bad))

    def _is_working(self, name, now):
        begins, ends = self._pauses.get(name, (0, 0))
        if now >= ends:
            begins = now + self._random.randrange(500, 3000)
            self._pauses[name] = begins, begins + self._random.randrange(4500, 7000)
        return now < begins

    def _check(self, name, number, now, **defect):
        """A good run, or a bad one between two good ones. One partition keeps them in order."""
        last_good, partition = self._last_good_ms.pop(name, None), number % FIRST_PARTITIONS[RUNS]
        if last_good and self._random.random() < 0.5:
            late = self._random.random() < 0.2
            self._send(RUNS, self._run_of(name, last_good - 1 if late else now, **defect), name, partition)
        else:
            self._send(RUNS, self._run_of(name, now), name, partition)
            self._last_good_ms[name] = now

    def _send(self, topic, value, key=None, partition=-1):
        self._outbox.append((topic, value, key, partition))
        self._recent.append(self._outbox[-1])

    def _run_of(self, name, at_ms, *, rows=7, ahead_ms=0, status="success", run_id=None):
        run = {"pipeline": name, "run_id": run_id or f"r{next(self._ids)}", "completed_ms": at_ms}
        return orjson.dumps(
            run | {"status": status, "max_event_time_ms": at_ms + ahead_ms, "rows_written": rows}
        )
