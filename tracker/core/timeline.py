"""A pipeline's rows of one kind, in time order: the newest in memory, the rest in packed blocks.

The tail is a list inside the pipeline's stored state. Rows older than the tail's first are in blocks, each
stored under the time at which its range begins. Blocks are split only by `flush`, so between two
checkpoints the keys in the archive and of newly sealed blocks describe every range. Rows with equal times
always share a block.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from tracker.core.state import Row
from tracker.model.times import NEVER

TAIL_ROWS = 16
BLOCK_ROWS = 256

AnyRow = TypeVar("AnyRow", bound=Row)
# Changed keys; None deletes.
Records = dict[bytes, bytes | None]

encode = msgspec.msgpack.Encoder().encode
_time = attrgetter("at_ms")


class Archive(Protocol):
    """Read access to the records of earlier checkpoints."""

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The records with start <= key < end, in key order."""

    def last(self, start: bytes, end: bytes) -> tuple[bytes, bytes] | None:
        """The last of those."""


class EmptyArchive:
    """For an engine that is never checkpointed."""

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        return iter(())

    def last(self, start: bytes, end: bytes) -> tuple[bytes, bytes] | None:
        return None


@cache
def _block_decoder(row_type: type[Row]) -> Callable[[bytes], list[Any]]:
    return msgspec.msgpack.Decoder(list[row_type]).decode  # type: ignore[valid-type]


def as_block(count: int, packed: bytes | bytearray) -> bytes:
    """So many encoded rows, one after another, behind MessagePack's header for an array."""
    return b"\xdd" + count.to_bytes(4) + packed


def without_header(rows: Sequence[Row]) -> bytes:
    """The rows encoded one after another. The length of an array's header depends on its count."""
    return encode(rows)[1 if len(rows) < 16 else 3 if len(rows) < 65536 else 5 :]


class Timeline(Generic[AnyRow]):
    __slots__ = ("_archive", "_blocks", "_changed", "_prefix", "_row_type", "_sealed", "tail")

    def __init__(
        self, tail: list[AnyRow] | None, row_type: type[AnyRow], prefix: bytes, archive: Archive
    ) -> None:
        # None for a subclass that keeps the tail in its own way.
        if tail is not None:
            self.tail = tail
        self._row_type = row_type
        self._prefix = prefix
        self._archive = archive
        # Blocks opened for a change since the last flush, and those of them that did change.
        self._blocks: dict[bytes, list[AnyRow]] = {}
        self._changed: tuple[bytes, ...] = ()
        # Former tails that the archive does not have yet.
        self._sealed: list[tuple[bytes, bytes]] = []

    def append_packed(self, packed: bytearray, count: int, last_bytes: int) -> None:
        """So many encoded rows, each later than all before it. The last of them has this many bytes."""
        tail, decode = self.tail, _block_decoder(self._row_type)
        if len(tail) + count <= TAIL_ROWS or not tail:
            tail += decode(as_block(count, packed))
        else:
            # Most of them are never read, so they are not unpacked.
            self._seal(tail[0].at_ms, len(tail) + count - 1, without_header(tail) + packed[:-last_bytes])
            tail[:] = decode(as_block(1, packed[-last_bytes:]))

    def at(self, ms: int) -> list[AnyRow]:
        rows = self.tail
        if len(rows) > 1 and rows[-2].at_ms < ms:
            return rows[-1:] if rows[-1].at_ms == ms else []
        if not rows or ms > rows[-1].at_ms:
            return []
        if ms < rows[0].at_ms:
            key, value = self._locate(ms)
            rows = self._read(key, value)
        first = bisect_left(rows, ms, key=_time)
        return rows[first : bisect_right(rows, ms, first, key=_time)]

    def put(
        self, row: AnyRow, identity: Callable[[AnyRow], Any], replaces: Callable[[AnyRow, AnyRow], bool]
    ) -> tuple[bool, AnyRow | None]:
        """Insert a row, or let it replace its twin. Says whether anything changed, and gives the twin.

        `identity` is also the sort key, and begins with `at_ms`.
        """
        rows, key = self.tail, None
        if rows and row.at_ms < rows[0].at_ms:
            key, value = self._locate(row.at_ms)
            rows = self._blocks[key] = self._read(key, value)
        wanted = identity(row)
        position = bisect_left(rows, wanted, key=identity)
        twin = rows[position] if position < len(rows) and identity(rows[position]) == wanted else None
        if twin is None:
            rows.insert(position, row)
        elif replaces(row, twin):
            rows[position] = row
        else:
            return False, twin
        if key is None:
            self.tail = rows
        elif key not in self._changed:
            self._changed += (key,)
        return True, twin

    def since(self, ms: int = 0) -> Iterator[AnyRow]:
        """The rows at or after this time, oldest first."""
        tail = self.tail
        if tail and ms < tail[0].at_ms:
            for _, rows in self._blocks_from(self._locate(ms)[0]):
                yield from rows[bisect_left(rows, ms, key=_time) :]
        for position in range(bisect_left(tail, ms, key=_time), len(tail)):
            yield tail[position]

    def before(self, ms: int = NEVER) -> Iterator[AnyRow]:
        """The rows before this time, newest first."""
        tail = self.tail
        for position in range(bisect_left(tail, ms, key=_time) - 1, -1, -1):
            yield tail[position]
        end = self._key(ms)
        while tail and end > self._key(0):
            end, value = self._last_before(end)
            rows = self._read(end, value)
            yield from reversed(rows[: bisect_left(rows, ms, key=_time)])

    def drop_before(self, ms: int) -> list[AnyRow]:
        dropped: list[AnyRow] = []
        for key, rows in self._blocks_from(self._key(0)):
            cut = bisect_left(rows, ms, key=_time)
            if cut:
                dropped += rows[:cut]
                self._blocks[key] = rows[cut:]
                self._changed += (key,)
            if cut < len(rows):
                break
        tail = self.tail
        cut = bisect_left(tail, ms, key=_time)
        dropped += tail[:cut]
        del tail[:cut]
        self.tail = tail
        return dropped

    def flush(self, records: Records) -> None:
        """Add the changed blocks to `records`. Reads stay right meanwhile; changes must wait for `stored`."""
        tail = self.tail
        # The newest rows stay, since they mark where the blocks end.
        if len(tail) > TAIL_ROWS and (cut := bisect_left(tail, tail[-2].at_ms, key=_time)):
            blocks: Records = {}
            self._pack(self._key(tail[0].at_ms), tail[:cut], blocks)
            self._sealed += sorted((key, value) for key, value in blocks.items() if value)
            del tail[:cut]
        self._flush_blocks(records)

    def stored(self) -> None:
        """The flushed records are in the archive now."""
        if self._blocks:
            self._blocks, self._changed = {}, ()
        self._sealed.clear()

    def _seal(self, first_ms: int, count: int, packed: bytes | bytearray) -> None:
        self._sealed.append((self._key(first_ms), as_block(count, packed)))

    def _flush_blocks(self, records: Records) -> None:
        records.update(self._sealed)
        for key in self._changed:
            self._pack(key, self._blocks[key], records)

    def _pack(self, key: bytes, rows: list[AnyRow], records: Records) -> None:
        end = len(rows)
        while end > BLOCK_ROWS:
            cut = bisect_left(rows, rows[end - BLOCK_ROWS // 2].at_ms, key=_time)
            if cut == 0:
                break
            records[self._key(rows[cut].at_ms)] = encode(rows[cut:end])
            end = cut
        records[key] = encode(rows[:end]) if end else None

    def _key(self, ms: int) -> bytes:
        return self._prefix + max(ms, 0).to_bytes(8)

    def _locate(self, ms: int) -> tuple[bytes, bytes | None]:
        return self._last_before(self._key(ms + 1))

    def _last_before(self, end: bytes) -> tuple[bytes, bytes | None]:
        if position := bisect_left(self._sealed, (end,)):
            return self._sealed[position - 1]
        # Before the first stored block lies one that begins at 0, and is empty until a row is put there.
        return self._archive.last(self._prefix, end) or (self._key(0), None)

    def _blocks_from(self, start: bytes) -> Iterator[tuple[bytes, list[AnyRow]]]:
        if start in self._blocks:
            yield start, self._blocks[start]
            start += b"\0"
        sealed = self._sealed[bisect_left(self._sealed, (start,)) :]
        for key, value in chain(self._archive.scan(start, self._key(NEVER)), sealed):
            yield key, self._read(key, value)

    def _read(self, key: bytes, value: bytes | None) -> list[AnyRow]:
        if key in self._blocks:
            return self._blocks[key]
        return _block_decoder(self._row_type)(value) if value else []
