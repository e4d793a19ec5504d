"""The stored format's version, and the record that says how far a shard has got.

A shard's RocksDB and its changelog partition hold the same records; `tracker.core.keys` lists them.
"""

import msgspec
from msgspec import Struct

from tracker.model.errors import UserError

FORMAT_VERSION = 1

# Only in RocksDB, never on the changelog.
CHANGELOG_OFFSET = b"~changelog_offset"
PRINTED_ALERTS = b"~printed_alerts"


class Position(Struct):
    """Encoded by field name, so that any later version can still be asked for its `format`."""

    format: int
    # Random, and fixed at the shard's first checkpoint. It tells a folder from another changelog's.
    identity: str
    shard_count: int
    clock_ms: int = 0
    written_ms: int = 0
    # The next offset to read, by topic and partition.
    offsets: dict[str, dict[int, int]] = {}
    # The sequence numbers of the kept blocks of alerts.
    first_alerts: int = 0
    next_alerts: int = 0
    # After a broker outage, alerts are held until then, whichever worker has the shard.
    grace_ends_ms: int = 0


class _Versioned(Struct):
    format: int


def decode_position(value: bytes, where: str) -> Position:
    version = msgspec.msgpack.decode(value, type=_Versioned).format
    if version > FORMAT_VERSION:
        raise UserError(
            f"{where} has stored format {version}, and this release reads up to {FORMAT_VERSION}:"
            " upgrade freshness-tracker. Nothing was changed."
        )
    return msgspec.msgpack.decode(value, type=Position)
