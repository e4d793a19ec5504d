"""A shard's recent alerts, one block for each checkpoint that had any."""

from collections.abc import Iterator, Sequence

import msgspec

from tracker.core import keys
from tracker.core.timeline import Records
from tracker.store.layout import Position
from tracker.store.shard import ShardStore

_BLOCK_BYTES = 256 * 1024
_decode = msgspec.msgpack.Decoder(tuple[int, list[bytes]]).decode


def _key(number: int) -> bytes:
    return keys.ALERTS + number.to_bytes(8)


def append(position: Position, alerts: Sequence[bytes], records: Records) -> None:
    start = size = 0
    for end, alert in enumerate(alerts, 1):
        size += len(alert)
        if size >= _BLOCK_BYTES or end == len(alerts):
            records[_key(position.next_alerts)] = msgspec.msgpack.encode(
                (position.written_ms, alerts[start:end])
            )
            position.next_alerts += 1
            start, size = end, 0


def trim(store: ShardStore, position: Position, most_blocks: int, cutoff_ms: int, records: Records) -> None:
    while position.first_alerts < position.next_alerts:
        key = _key(position.first_alerts)
        if position.next_alerts - position.first_alerts <= most_blocks:
            value = records.get(key) or store.get(key)
            if value and _decode(value)[0] >= cutoff_ms:
                return
        records[key] = None
        position.first_alerts += 1


def read(store: ShardStore, numbers: range) -> Iterator[tuple[int, list[bytes]]]:
    """Each block's number and its alerts, as JSON."""
    for number in numbers:
        if value := store.get(_key(number)):
            yield number, _decode(value)[1]
