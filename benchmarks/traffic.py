"""Live runs of healthy pipelines, at a steady rate."""

import multiprocessing
import time
from contextlib import contextmanager
from itertools import cycle

from benchmarks import spellings
from benchmarks.events import Run
from benchmarks.processes import BenchmarkError, now_ms
from benchmarks.topics import Kafka

TICK_SECONDS = 0.005


def good_run(pipeline, run_id, watermark_ms=None):
    """A record for a run that completes now."""
    now = now_ms()
    [value] = spellings.epoch(Run(pipeline, run_id, now, "success", watermark_ms or now, 1000))
    return now, pipeline, value


def _produce(address, topic, pipelines, rate, sent):
    producer = Kafka(address).producer(linger_ms=5)
    turns = cycle(pipelines)
    began = time.monotonic()
    while True:
        due = int((time.monotonic() - began) * rate)
        for number in range(sent.value, due):
            _, key, value = good_run(next(turns), f"live-{number}")
            producer.produce(topic, value, key)
        sent.value = due
        producer.poll(0)
        time.sleep(TICK_SECONDS)


@contextmanager
def steady(kafka, topic, pipelines, rate):
    """Gives a counter whose `value` is the number of events sent so far.

    The producer has a process of its own, so that it cannot delay the thread that times alerts.
    """
    context = multiprocessing.get_context("spawn")
    sent = context.Value("q", 0, lock=False)
    producer = context.Process(target=_produce, args=(kafka.address, topic, pipelines, rate, sent))
    producer.start()
    try:
        yield sent
        if not producer.is_alive():
            raise BenchmarkError("the traffic stopped early")
    finally:
        producer.kill()
        producer.join()
