"""What is remembered of a run between its events, and for how long."""

from collections import OrderedDict
from collections.abc import MutableMapping

import msgspec
from msgspec import Struct

from tracker.model.limits import MAX_OPEN_LINEAGE_RUNS
from tracker.model.times import DAY, WEEK


class Output(Struct, array_like=True):
    rows: int | None = None
    watermark_ms: int | None = None
    last_updated_ms: int | None = None
    backfill: bool = False
    lifecycle: str | None = None
    # The completion time that it was reported with.
    completed_at: str | None = None


class Facts(Struct, array_like=True):
    """Times in text may lack an offset, and are read in the timezone of each output."""

    seen_ms: int
    # Events up to here belong to an earlier attempt under the same run id.
    after_ms: int = 0
    ended_at: str | None = None
    ended_ms: int = 0
    failed: bool = False
    watermark: str | None = None
    schedule_end: str | None = None
    backfill: bool = False
    inputs: list[str] = []
    outputs: dict[str, Output] = {}


_decode = msgspec.json.Decoder(Facts).decode


class RunMemory:
    """Open runs are kept for a week of event time. Ended ones are kept for a day, to know their repeats."""

    def __init__(self, stored: MutableMapping[str, bytes]) -> None:
        self._stored = stored
        # Key to the time last seen, least recently seen first.
        self._open: OrderedDict[str, int] = OrderedDict()
        self._ended: OrderedDict[str, int] = OrderedDict()
        known = [(key, _decode(value)) for key, value in stored.items()]
        for key, facts in sorted(known, key=lambda pair: pair[1].seen_ms):
            (self._ended if facts.ended_at else self._open)[key] = facts.seen_ms

    def get(self, key: str) -> Facts | None:
        stored = self._stored.get(key)
        return _decode(stored) if stored else None

    def put(self, key: str, facts: Facts) -> None:
        self._open.pop(key, None)
        self._ended.pop(key, None)
        # At most one of each kind for each event, so that one wrong clock cannot empty the memory.
        for queue, age in ((self._open, WEEK), (self._ended, DAY)):
            if queue and next(iter(queue.values())) < facts.seen_ms - age:
                self._forget_oldest(queue)
        while len(self._open) + len(self._ended) >= MAX_OPEN_LINEAGE_RUNS:
            # An open run has more to lose, but abandoned ones must not crowd out all that ended.
            self._forget_oldest(self._ended if len(self._ended) > MAX_OPEN_LINEAGE_RUNS // 10 else self._open)
        (self._ended if facts.ended_at else self._open)[key] = facts.seen_ms
        self._stored[key] = msgspec.json.encode(facts)

    def _forget_oldest(self, queue: OrderedDict[str, int]) -> None:
        self._stored.pop(queue.popitem(last=False)[0], None)
