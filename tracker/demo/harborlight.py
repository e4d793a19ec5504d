"""The Harborlight month, moved to end at the last midnight and continued from there without incident."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from tracker.formats.files import ReadOptions, read_events
from tracker.model.contracts import ContractSet
from tracker.model.events import Landing, Run, time_of
from tracker.model.times import DAY, HOUR, MINUTE, WEEK

# A wheel carries a copy of the checkout's example; see force-include in pyproject.toml.
_PACKAGED = Path(__file__).with_name("harborlight")
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "examples" / "harborlight"
CONTRACTS = FOLDER / "contracts.yaml"
EVENTS = (FOLDER / "landings.jsonl", FOLDER / "runs.jsonl")
# 2026-10-01T00:00:00Z
END_MS = 1_790_812_800_000


def events_around(now: int) -> Iterator[Run | Landing]:
    """In time order, and without end. The move is by whole days, so each incident keeps its hour."""
    midnight = now - now % DAY
    recorded = [each for batch in read_events(EVENTS, ContractSet(), ReadOptions()) for each in batch]
    month = [_moved(each, midnight - END_MS) for each in recorded if isinstance(each, Run | Landing)]
    yield from sorted(month, key=time_of)
    landings = [each for each in month if isinstance(each, Landing)]
    rows: dict[int, int] = {}
    for each in landings:
        # The most that this hour of the week ever had, so that no later hour falls short of its baseline.
        hour = each.partition_start_ms % WEEK
        rows[hour] = max(rows.get(hour, 0), each.row_count or 0)
    for start in count(midnight, HOUR):
        yield Landing("orders", start, start + 52 * MINUTE, rows[start % WEEK], True, 3)
        if (start + HOUR) % DAY == 0:
            written = sum(rows[(start - back * HOUR) % WEEK] for back in range(24))
            night = 31 + (start - midnight) // DAY
            yield Run("orders", f"night-{night}", start + 59 * MINUTE, "success", None, written)


def _moved(event: Run | Landing, by_ms: int) -> Run | Landing:
    if isinstance(event, Run):
        return replace(event, completed_ms=event.completed_ms + by_ms)
    return replace(
        event, partition_start_ms=event.partition_start_ms + by_ms, landed_ms=event.landed_ms + by_ms
    )
