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
from tracker.core.timeline import Archive, Records, as_block, encode

SEALED_ROWS = 32

_decode = msgspec.msgpack.Decoder(list[RunRow]).decode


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
        return _decode(as_block(self.tally.count, self.tally.packed))

    @tail.setter
    def tail(self, rows: list[RunRow]) -> None:
        if len(rows) > SEALED_ROWS and (cut := bisect_left(rows, rows[-1].at_ms, key=attrgetter("at_ms"))):
            self._sealed.blocks.append((self._key(rows[0].at_ms), encode(rows[:cut])))
            rows = rows[cut:]
        tally = self.tally
        tally.count, tally.first_ms = len(rows), rows[0].at_ms if rows else 0
        # Without the array's header, whose length depends on the count.
        tally.packed = bytearray(encode(rows)[1 if len(rows) < 16 else 3 if len(rows) < 65536 else 5 :])

    def extend(self, packed: bytes | bytearray, count: int, first_ms: int, newest_ms: int) -> None:
        """Append so many encoded runs, newer than all others. The caller adds them to the totals."""
        tally = self.tally
        if tally.count + count > SEALED_ROWS and tally.count:
            self._sealed.blocks.append((self._key(tally.first_ms), as_block(tally.count, tally.packed)))
            tally.packed, tally.count, tally.first_ms = bytearray(packed), count, first_ms
        else:
            tally.packed += packed
            tally.count += count
        tally.newest_ms = newest_ms

    def flush(self, records: Records) -> None:
        records.update(self._sealed.blocks)
        self._flush_blocks(records)

    def stored(self) -> None:
        self._sealed.blocks.clear()
        super().stored()
