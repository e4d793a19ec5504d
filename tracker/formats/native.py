"""Our own JSON events. Every record from every source ends up here, so each check is written once."""

import re
from collections.abc import Sequence
from itertools import accumulate, repeat
from typing import Any, Literal, NamedTuple

import msgspec

from tracker.formats import iso
from tracker.formats.instants import ZoneOf, read_ms, read_partition, read_time
from tracker.model.events import MAX_COUNT, Event, Landing, Name, Observation, Run
from tracker.model.limits import MAX_EVENT_BYTES, MAX_NAME_LENGTH, MAX_NESTING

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
# One odd record sends only this many of its neighbours down the slower path.
_STRETCH = 128
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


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
    decoded = Decoded([], [])
    events = decoded.events
    has_oversized = max(map(len, values), default=0) > MAX_EVENT_BYTES
    for start in range(0, len(values), _STRETCH):
        stretch = values[start : start + _STRETCH]
        if not has_oversized:
            try:
                events += _decode_alike(stretch, zone_of)
                continue
            except UNREADABLE:
                pass
        _decode_any(stretch, start, has_oversized or _may_nest_too_deep(stretch), zone_of, decoded)
    return decoded


def _decode_alike(values: Sequence[bytes], zone_of: ZoneOf) -> Sequence[Event]:
    """Raises unless all are of the first one's kind, and spelt in one of the two usual ways."""
    first = values[0]
    if b'"completed_at"' in first:
        return iso.read_runs(values)
    if b'"landed_at"' in first:
        return iso.read_landings(values, zone_of)
    return list(map(_decode_landing if b'"landed_ms"' in first else _decode_run, values))


def _decode_any(
    values: Sequence[bytes], start: int, is_suspect: bool, zone_of: ZoneOf, into: Decoded
) -> None:
    decode = _decode_within_limits if is_suspect else _decode_record
    events = into.events
    # A call costs as much here as a field's whole conversion, so absent fields are passed over in line.
    for position, value in enumerate(values, start):
        try:
            record = decode(value)
            if record.max_event_time_ms is not None:
                event_time = read_ms(record.max_event_time_ms, "max_event_time_ms")
            elif record.max_event_time:
                event_time = read_time(record.max_event_time, "max_event_time", record.pipeline, zone_of)
            else:
                event_time = None
            if (
                record.partition_start
                or record.partition_hour
                or record.partition_date
                or record.partition_start_ms is not None
            ):
                events.append(_landing(record, event_time, zone_of))
            elif record.observed_ms is not None or record.observed_at:
                events.append(_observation(record, event_time, zone_of))
            else:
                events.append(_run(record, event_time, zone_of))
        except UNREADABLE as error:
            into.refused.append((position, reason_for(error)))


def _may_nest_too_deep(values: Sequence[bytes]) -> bool:
    """Flat records have no bracket, and no brace after their first byte."""
    return b"[" in b"".join(values) or max(map(bytes.rfind, values, repeat(b"{"))) > 0


def _decode_within_limits(value: bytes) -> Record:
    if len(value) > MAX_EVENT_BYTES:
        raise ValueError(f"the event has {len(value)} bytes; the limit is {MAX_EVENT_BYTES}")
    record = _decode_record(value)
    if value.count(b"{") + value.count(b"[") > MAX_NESTING:
        steps = ((byte in b"{[") - (byte in b"}]") for byte in _STRINGS.sub(b"", value))
        if max(accumulate(steps)) > MAX_NESTING:
            raise RecursionError
    return record


def reason_for(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"the event is nested too deeply; the limit is {MAX_NESTING} levels"
    if isinstance(error, UnicodeDecodeError):
        return "the event is not UTF-8"
    return str(error)[:_ERROR_LENGTH]


def _run(record: Record, event_time: int | None, zone_of: ZoneOf) -> Run:
    run_id, rows = record.run_id, record.rows_written
    if type(run_id) is not str or not 0 < len(run_id) <= MAX_NAME_LENGTH:
        run_id = _odd_run_id(record)
    return Run(
        record.pipeline,
        run_id,
        read_time(record.completed_at, "completed_at", record.pipeline, zone_of)
        if record.completed_ms is None
        else read_ms(record.completed_ms, "completed_ms"),
        STATUSES.get(record.status or "") or _odd_status(record.status),
        event_time,
        rows if rows is None or 0 <= rows <= MAX_COUNT else checked_count(rows, "rows_written"),
        record.backfill is True,
    )


def _odd_run_id(record: Record) -> str:
    if record.run_id is None or record.run_id == "":
        if record.landed_ms is not None or record.landed_at:
            raise ValueError("a landing needs partition_start, partition_hour or partition_date")
        raise ValueError("a run needs run_id")
    run_id = str(record.run_id)
    if len(run_id) > MAX_NAME_LENGTH:
        raise ValueError(f"run_id has {len(run_id)} characters; the limit is {MAX_NAME_LENGTH}")
    return run_id


def _odd_status(text: str | None) -> Literal["success", "failed"]:
    if not text:
        raise ValueError("a run needs status: success or failed")
    status = STATUSES.get(text.strip().rstrip(".").lower().replace(" ", "_"))
    if status is None:
        raise ValueError(f"status {text[:40]!r} is not the end of a run: use success or failed")
    return status


def _landing(record: Record, event_time: int | None, zone_of: ZoneOf) -> Landing:
    pipeline, end = record.pipeline, None
    if record.partition_start_ms is not None:
        start = read_ms(record.partition_start_ms, "partition_start_ms")
    else:
        start, end = read_partition(record, zone_of)
    if record.partition_end_ms is not None:
        end = read_ms(record.partition_end_ms, "partition_end_ms")
    return Landing(
        pipeline,
        start,
        read_time(record.landed_at, "landed_at", pipeline, zone_of)
        if record.landed_ms is None
        else read_ms(record.landed_ms, "landed_ms"),
        checked_count(record.row_count, "row_count"),
        record.reconciled,
        checked_count(record.shard_count, "shard_count"),
        event_time,
        record.backfill is True,
        end,
    )


def _observation(record: Record, event_time: int | None, zone_of: ZoneOf) -> Observation:
    check: Any = record.check or "watermark"
    if check not in ("watermark", "tracer", "restore"):
        raise ValueError("check must be watermark, tracer or restore")
    return Observation(
        record.pipeline,
        read_time(record.observed_at, "observed_at", record.pipeline, zone_of)
        if record.observed_ms is None
        else read_ms(record.observed_ms, "observed_ms"),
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
