"""The example traffic: seven quick pipelines whose troubles come round every minute, and one hourly one."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from typing import Literal, NamedTuple

from tracker.demo import harborlight
from tracker.live.session import wall_ms
from tracker.model.events import Landing, Run, time_of
from tracker.model.times import SECOND

ROUND_SECONDS = 60

Publish = Callable[[list[Run | Landing]], Awaitable[object]]


class Part(NamedTuple):
    pipeline: str
    every_seconds: int
    usual_rows: int
    trouble: Literal["stops", "writes nothing", "fails", "stalls"] | None = None
    # The seconds of each round in which it has its trouble.
    during: range = range(0)


PARTS = (
    Part("fraud_scoring", 1, 1_200, "stops", range(1, 7)),
    Part("ml_features", 5, 48_000, "writes nothing", range(5, 10)),
    Part("raw_clicks", 1, 9_500, "fails", range(8, 30)),
    Part("sessions", 2, 2_100, "stalls", range(8, 31)),
    Part("exec_dashboard", 3, 140, "stalls", range(8, 33)),
    Part("inventory_sync", 4, 800, "writes nothing", range(20, 56)),
    Part("support_routing", 10, 65),
)


def runs_at(second: int, now: int) -> Iterator[Run]:
    """The runs that complete this many seconds into the demo."""
    for part in PARTS:
        into_round = second % ROUND_SECONDS
        trouble = part.trouble if into_round in part.during else None
        if into_round % part.every_seconds or trouble == "stops":
            continue
        run_id = f"r{now // SECOND % 100_000}"
        rows = part.usual_rows * (90 + second * 7 % 21) // 100
        # A stalled pipeline goes on rewriting the newest data that its upstream gave it.
        newest = now - (into_round - part.during.start) * SECOND if trouble == "stalls" else now
        if trouble == "fails":
            yield Run(part.pipeline, run_id, now, "failed")
        else:
            yield Run(
                part.pipeline, run_id, now, "success", newest, 0 if trouble == "writes nothing" else rows
            )


async def play(publish: Publish) -> None:
    """For ever."""
    orders = harborlight.events_around(wall_ms())
    upcoming, started = next(orders), wall_ms()
    for second in count():
        now = started + second * SECOND
        await asyncio.sleep((now - wall_ms()) / SECOND)
        events: list[Run | Landing] = [*runs_at(second, now)]
        while time_of(upcoming) <= now:
            events.append(upcoming)
            upcoming = next(orders)
        await publish(events)
