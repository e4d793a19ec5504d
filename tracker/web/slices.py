"""Long reads of the fleet, cut up so that they do not hold up an alert."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_SLICE = 200
_WORK_SECONDS = 0.005
# Long enough for several turns of the event loop, which is what a checkpoint needs.
_PAUSE_SECONDS = 0.001


async def in_slices(items: Sequence[Item], size: int = _SLICE) -> AsyncIterator[Sequence[Item]]:
    pause_at = time.perf_counter() + _WORK_SECONDS
    for start in range(0, len(items), size):
        yield items[start : start + size]
        if time.perf_counter() > pause_at:
            await asyncio.sleep(_PAUSE_SECONDS)
            pause_at = time.perf_counter() + _WORK_SECONDS
