"""A pipeline's runs. They are most of all events, so each is packed as it arrives and kept as bytes.

As objects, the runs between two checkpoints would take six times the memory, and packing them then would cost
a cache miss for every field. The tail is unpacked only to be read, or to take a run that is out of order.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from tracker.core.ledger import Ledger
from tracker.core.state import RunRow, RunTally
from tracker.core.timeline import Archive, Records, encode

SEALED_ROWS = 32

pack_into = msgspec.msgpack.Encoder().encode_into
_decode = msgspec.msgpack.Decoder(list[RunRow]).decode


def _as_block(tally: RunTally) -> bytes:
    """MessagePack's header for an array, before its items."""
    return b"\xdd" + tally.count.to_bytes(4) + tally.packed


class _Sealed:
    """An archive, followed by the blocks that were sealed since the last checkpoint."""

    __slots__ = ("archive", "blocks")

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.blocks: list[tuple[bytes, bytes]] = []

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        yield from self.archive.scan(start, end)
        yield from self.blocks[bisect_left(self.blocks, (start,)) : bisect_left(self.blocks, (end,))]

    def last(self, start: bytes, end: bytes) -> tuple[bytes, bytes] | None:
        position = bisect_left(self.blocks, (end,))
        return self.blocks[position - 1] if position else self.archive.last(start, end)


class RunLog(Ledger[RunRow]):
    __slots__ = ("_sealed",)
    tally: RunTally

    def __init__(self, tally: RunTally, prefix: bytes, archive: Archive) -> None:
        self._sealed = _Sealed(archive)
        super().__init__(tally, None, RunRow, prefix, self._sealed)

    @property
    def tail(self) -> list[RunRow]:
        return _decode(_as_block(self.tally))

    @tail.setter
    def tail(self, rows: list[RunRow]) -> None:
        if len(rows) > SEALED_ROWS and (cut := bisect_left(rows, rows[-1].at_ms, key=attrgetter("at_ms"))):
            self._sealed.blocks.append((self._key(rows[0].at_ms), encode(rows[:cut])))
            rows = rows[cut:]
        tally = self.tally
        tally.count, tally.first_ms = len(rows), rows[0].at_ms if rows else 0
        # Without the array's header, whose length depends on the count.
        tally.packed = bytearray(encode(rows)[1 if len(rows) < 16 else 3 if len(rows) < 65536 else 5 :])

    def seal(self, next_ms: int) -> None:
        """Make the tail a block. The caller then appends a run that completed at this later time."""
        tally = self.tally
        self._sealed.blocks.append((self._key(tally.first_ms), _as_block(tally)))
        tally.packed, tally.count, tally.first_ms = bytearray(), 0, next_ms

    def flush(self, records: Records) -> None:
        records.update(self._sealed.blocks)
        self._flush_blocks(records)

    def stored(self) -> None:
        self._sealed.blocks.clear()
        super().stored()
