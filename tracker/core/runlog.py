"""A pipeline's runs. They are most of all events, so each is packed as it arrives and kept as bytes.

As objects, the runs between two checkpoints would take six times the memory, and packing them then would cost
a cache miss for every field. The tail is unpacked only to be read, or to take a run that is out of order.
"""

from bisect import bisect_left
from operator import attrgetter

import msgspec

from tracker.core.ledger import Ledger
from tracker.core.state import RunRow, RunTally
from tracker.core.timeline import Archive, Records, as_block, without_header

# The tail is part of the pipeline's record, which is written again for each run at a live pace.
SEALED_ROWS = 16

_decode = msgspec.msgpack.Decoder(list[RunRow]).decode


class RunLog(Ledger[RunRow]):
    __slots__ = ()
    tally: RunTally

    def __init__(self, tally: RunTally, prefix: bytes, archive: Archive) -> None:
        super().__init__(tally, None, RunRow, prefix, archive)

    @property
    def tail(self) -> list[RunRow]:
        return _decode(as_block(self.tally.count, self.tally.packed))

    @tail.setter
    def tail(self, rows: list[RunRow]) -> None:
        if len(rows) > SEALED_ROWS and (cut := bisect_left(rows, rows[-1].at_ms, key=attrgetter("at_ms"))):
            self._seal(rows[0].at_ms, cut, without_header(rows[:cut]))
            rows = rows[cut:]
        tally = self.tally
        tally.count, tally.first_ms = len(rows), rows[0].at_ms if rows else 0
        tally.packed = bytearray(without_header(rows))

    def extend(self, packed: bytes | bytearray, count: int, first_ms: int, newest_ms: int) -> None:
        """Append so many encoded runs, newer than all others. The caller adds them to the totals."""
        tally = self.tally
        if tally.count >= SEALED_ROWS:
            self._seal(tally.first_ms, tally.count, tally.packed)
            tally.packed, tally.count, tally.first_ms = bytearray(packed), count, first_ms
        else:
            tally.packed += packed
            tally.count += count
        tally.newest_ms = newest_ms

    def flush(self, records: Records) -> None:
        self._flush_blocks(records)
