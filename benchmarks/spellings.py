"""An event as the values of the Kafka records that report it."""

import time
from functools import lru_cache

import orjson


@lru_cache(maxsize=4096)
def _second(epoch_seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch_seconds))


def _iso(ms):
    return f"{_second(ms // 1000)}.{ms % 1000:03}Z"


_ISO_FIELDS = {
    "completed_ms": "completed_at",
    "landed_ms": "landed_at",
    "max_event_time_ms": "max_event_time",
    "partition_start_ms": "partition_start",
}


def epoch(event):
    return (orjson.dumps(event._asdict()),)


def iso(event):
    fields = {
        _ISO_FIELDS.get(name, name): _iso(value) if name in _ISO_FIELDS else value
        for name, value in zip(event._fields, event, strict=True)
    }
    return (orjson.dumps(fields),)
