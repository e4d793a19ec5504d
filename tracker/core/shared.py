"""Facts about the whole fleet, which every worker works out for itself from the same input."""

from collections.abc import Iterator, MutableMapping, Sequence
from typing import TypeVar

import msgspec

from tracker.core import keys
from tracker.core.timeline import Archive, Records, encode

Value = TypeVar("Value")


class SharedMap(MutableMapping[str, Value]):
    """A mapping that is stored in every shard. After changing a value in place, add its key to `changed`."""

    def __init__(self, prefix: bytes, value_type: type[Value], archives: Sequence[Archive]) -> None:
        """`archives` come oldest first, and the newest copy of a key wins."""
        self._prefix = prefix
        copies = [dict(archive.scan(prefix, keys.end_of(prefix))) for archive in archives]
        merged = {key: value for copy in copies for key, value in copy.items()}
        decode = msgspec.msgpack.Decoder(value_type).decode
        self.data: dict[str, Value] = {key[1:].decode(): decode(value) for key, value in merged.items()}
        self.changed = {
            key[1:].decode() for key, value in merged.items() if any(c.get(key) != value for c in copies)
        }
        self._unstored: set[str] = set()

    def __getitem__(self, key: str) -> Value:
        return self.data[key]

    def __setitem__(self, key: str, value: Value) -> None:
        if key not in self.data and key not in self.changed:
            self._unstored.add(key)
        self.data[key] = value
        self.changed.add(key)

    def __delitem__(self, key: str) -> None:
        del self.data[key]
        # Most OpenLineage runs of a backlog start and end between two checkpoints, and need no record.
        if key in self._unstored:
            self._unstored.discard(key)
            self.changed.discard(key)
        else:
            self.changed.add(key)

    def __contains__(self, key: object) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def flush(self, records: Records) -> None:
        for key in self.changed:
            records[self._prefix + key.encode()] = encode(self.data[key]) if key in self.data else None
        self.changed.clear()
        self._unstored.clear()
