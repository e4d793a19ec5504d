"""Our own JSON events. Every record from every source ends up here, so each check is written once."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal, NamedTuple

import msgspec

from tracker.model.events import MAX_COUNT, Event, Landing, Name, Observation, Run
from tracker.model.limits import MAX_EVENT_BYTES, MAX_NAME_LENGTH
from tracker.model.times import EARLIEST_MS, HOUR, LATEST_MS, to_datetime, to_ms

ZoneOf = Callable[[str], tzinfo]

_SUCCESS = "success succeeded successful succeed ok completed complete done finished passed pass"
_FAILURE = (
    "failed failure fail error errored aborted abort killed crashed cancelled canceled timeout timed_out"
    " upstream_failed"
)
STATUSES: dict[str, Literal["success", "failed"]] = {
    **dict.fromkeys(_SUCCESS.split(), "success"),
    **dict.fromkeys(_FAILURE.split(), "failed"),
}
_ERROR_LENGTH = 500
# Partition starts repeat across pipelines, so reading each spelling once pays off.
_partition_starts: dict[str, int] = {}


class Record(msgspec.Struct, gc=False):
    """Every field that any kind of event may have."""

    pipeline: Name
    run_id: str | int | None = None
    completed_ms: int | float | None = None
    completed_at: str | None = None
    status: str | None = None
    max_event_time_ms: int | float | None = None
    max_event_time: str | None = None
    rows_written: int | None = None
    backfill: bool | None = None
    partition_start: str | None = None
    partition_start_ms: int | float | None = None
    partition_end_ms: int | float | None = None
    partition_hour: str | None = None
    partition_date: str | None = None
    landed_ms: int | float | None = None
    landed_at: str | None = None
    row_count: int | None = None
    reconciled: bool | None = None
    shard_count: int | None = None
    observed_ms: int | float | None = None
    observed_at: str | None = None
    check: Any = None
    error: Any = None
    source_stalled: Any = None


class Decoded(NamedTuple):
    events: list[Event]
    # Position in the input, and the reason. The events are those of the other positions, in order.
    refused: list[tuple[int, str]]


_decode_run = msgspec.json.Decoder(Run).decode
_decode_landing = msgspec.json.Decoder(Landing).decode
# Not strict, so that shell scripts may quote their numbers and booleans.
_decode_record = msgspec.json.Decoder(Record, strict=False).decode
UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError, OverflowError)


def decode_events(values: Sequence[bytes], zone_of: ZoneOf) -> Decoded:
    """Decode a batch of JSON objects. A bad one is reported and never stops the others."""
    if values and max(map(len, values)) <= MAX_EVENT_BYTES:
        try:
            canonical = _decode_landing if b'"landed_ms"' in values[0] else _decode_run
            return Decoded(list(map(canonical, values)), [])
        except UNREADABLE:
            pass
    events: list[Event] = []
    refused = []
    for position, value in enumerate(values):
        try:
            if len(value) > MAX_EVENT_BYTES:
                raise ValueError(f"the event has {len(value)} bytes; the limit is {MAX_EVENT_BYTES}")
            events.append(to_event(_decode_record(value), zone_of))
        except UNREADABLE as error:
            refused.append((position, reason_for(error)))
    return Decoded(events, refused)


def reason_for(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the event is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return "the event is not UTF-8"
    return str(error)[:_ERROR_LENGTH]


def to_event(record: Record, zone_of: ZoneOf) -> Event:
    event_time = None
    if record.max_event_time_ms is not None or record.max_event_time:
        event_time = _instant(
            record.max_event_time_ms, record.max_event_time, "max_event_time", record, zone_of
        )
    if (
        record.partition_start
        or record.partition_hour
        or record.partition_date
        or record.partition_start_ms is not None
    ):
        return _landing(record, event_time, zone_of)
    if record.observed_ms is not None or record.observed_at:
        return _observation(record, event_time, zone_of)
    return _run(record, event_time, zone_of)


def _run(record: Record, event_time: int | None, zone_of: ZoneOf) -> Run:
    run_id = record.run_id
    if run_id is None or run_id == "":
        if record.landed_ms is not None or record.landed_at:
            raise ValueError("a landing needs partition_start, partition_hour or partition_date")
        raise ValueError("a run needs run_id")
    run_id = str(run_id)
    if len(run_id) > MAX_NAME_LENGTH:
        raise ValueError(f"run_id has {len(run_id)} characters; the limit is {MAX_NAME_LENGTH}")
    if record.status is None:
        raise ValueError("a run needs status: success or failed")
    status = STATUSES.get(record.status) or STATUSES.get(record.status.strip().lower().replace(" ", "_"))
    if status is None:
        raise ValueError(f"status {record.status[:40]!r} is not the end of a run: use success or failed")
    return Run(
        record.pipeline,
        run_id,
        _instant(record.completed_ms, record.completed_at, "completed_at", record, zone_of),
        status,
        event_time,
        checked_count(record.rows_written, "rows_written"),
        record.backfill is True,
    )


def _landing(record: Record, event_time: int | None, zone_of: ZoneOf) -> Landing:
    end = None
    if record.partition_start or record.partition_start_ms is not None:
        start = _partition_starts.get(record.partition_start or "") or _partition_start(record, zone_of)
        if record.partition_end_ms is not None:
            end = _instant(record.partition_end_ms, None, "partition_end", record, zone_of)
    elif record.partition_hour:
        start = _instant(None, record.partition_hour, "partition_hour", record, zone_of)
        end = start + HOUR
    else:
        start = _instant(None, record.partition_date, "partition_date", record, zone_of)
        end = to_ms(to_datetime(start, zone_of(record.pipeline)) + timedelta(days=1))
    return Landing(
        record.pipeline,
        start,
        _instant(record.landed_ms, record.landed_at, "landed_at", record, zone_of),
        checked_count(record.row_count, "row_count"),
        record.reconciled,
        checked_count(record.shard_count, "shard_count"),
        event_time,
        record.backfill is True,
        end,
    )


def _partition_start(record: Record, zone_of: ZoneOf) -> int:
    text = record.partition_start
    start = _instant(record.partition_start_ms, text, "partition_start", record, zone_of)
    # Only a spelling with its own offset means the same for every pipeline.
    if text and record.partition_start_ms is None and text.endswith(("Z", "+00:00")):
        if len(_partition_starts) > 10_000:
            _partition_starts.clear()
        _partition_starts[text] = start
    return start


def _observation(record: Record, event_time: int | None, zone_of: ZoneOf) -> Observation:
    check = record.check or "watermark"
    if check not in ("watermark", "tracer", "restore"):
        raise ValueError("check must be watermark, tracer or restore")
    return Observation(
        record.pipeline,
        _instant(record.observed_ms, record.observed_at, "observed_at", record, zone_of),
        event_time,
        check,
        str(record.error)[:_ERROR_LENGTH] if record.error else None,
        record.source_stalled is True,
    )


def checked_count(value: int | None, field: str) -> int | None:
    if value is None or 0 <= value <= MAX_COUNT:
        return value
    # DB-API drivers report -1 for a count that they do not know.
    if value == -1:
        return None
    raise ValueError(f"{field} must be between 0 and {MAX_COUNT}")


def _instant(ms: float | None, text: str | None, field: str, record: Record, zone_of: ZoneOf) -> int:
    if ms is not None:
        if EARLIEST_MS <= ms <= LATEST_MS:
            return int(ms)
        raise ValueError(f"{field.removesuffix('_at')}_ms {ms} {_unit_diagnosis(ms)}")
    if not text:
        raise ValueError(f"{field.removesuffix('_at')}_ms or {field} is required")
    return read_time(text, field, record.pipeline, zone_of)


def read_time(text: str, field: str, pipeline: str, zone_of: ZoneOf) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{field} {text[:40]!r} is not an ISO 8601 time") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone_of(pipeline))
    # The small addend keeps a float just below a whole millisecond from being rounded down past it.
    instant = int(moment.timestamp() * 1000 + 0.0005)
    if EARLIEST_MS <= instant <= LATEST_MS:
        return instant
    raise ValueError(f"{field} {text[:40]!r} is not between the years 1973 and 5138")


def _unit_diagnosis(value: float) -> str:
    for factor, unit in ((1e3, "seconds"), (1e-3, "microseconds"), (1e-6, "nanoseconds")):
        if EARLIEST_MS <= value * factor <= LATEST_MS:
            return f"looks like epoch {unit}, not milliseconds"
    return "is not a time in epoch milliseconds"
