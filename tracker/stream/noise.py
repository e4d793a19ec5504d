"""Keeps aiokafka from burying a worker's log while a broker is away."""

import logging
import time
import traceback

_REPEAT_SECONDS = 30
_next_time: dict[object, float] = {}


def _is_unrepeated(record: logging.LogRecord) -> bool:
    """It reports each attempt to reach the broker, many times a second."""
    now = time.monotonic()
    if now < _next_time.get(record.msg, 0):
        return False
    _next_time[record.msg] = now + _REPEAT_SECONDS
    return True


def _is_not_from_a_spent_producer(record: logging.LogRecord) -> bool:
    """Its tasks and callbacks each end in a traceback. The worker logs the failure itself, in one line."""
    kind, _, trace = record.exc_info or (None, None, None)
    # An error that was set on a future, and never raised, has no traceback.
    if record.name == "asyncio" and kind and kind.__module__.startswith("aiokafka"):
        return False
    frames = list(traceback.walk_tb(trace))
    return not (frames and frames[-1][0].f_globals.get("__name__", "").startswith("aiokafka."))


def quieten_aiokafka() -> None:
    for name in ("aiokafka", "aiokafka.consumer.group_coordinator"):
        logging.getLogger(name).addFilter(_is_unrepeated)
    for name in ("asyncio", "aiokafka.producer.sender"):
        logging.getLogger(name).addFilter(_is_not_from_a_spent_producer)
