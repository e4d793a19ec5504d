"""The hot loop: moves the clock through a batch, and files its routine runs without asking the rules.

Nearly every event is a prompt, successful run that is newer than all before it, of a pipeline with nothing
open. No rule has anything to say about such a run. The test for one is deliberately narrow: whatever fails it
goes to the rules, which would give a routine run the same treatment, only slower.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracker.core import feeds, runlog
from tracker.core.clock import IMPORTED_MS, Clock
from tracker.core.lineage import Graph
from tracker.core.pipeline import Pipeline
from tracker.core.reviews import Reviews
from tracker.core.state import WROTE
from tracker.model.events import Run
from tracker.model.times import MINUTE

_UNSEEN: Any = object()


def unusual(
    arriving: Iterable[tuple[Any, int]],
    clock: Clock,
    reviews: Reviews,
    routes: Mapping[str, Pipeline | None],
    graph: Graph,
    hear_from: Mapping[str, int],
) -> Iterator[tuple[Any, int]]:
    """The inputs that need the rules, each with the clock at its arrival and the earlier timers fired."""
    timers, upstreams = reviews.timers, graph.copies.data
    pack, sealed_rows = runlog.pack_into, runlog.SEALED_ROWS
    # Until then no timer is due, and the feed has been heard.
    quiet_until = arrival = -1
    for event, arrival in arriving:
        if arrival > quiet_until:
            if arrival > clock.now:
                if arrival > timers.next_ms:
                    reviews.advance(arrival - 1)
                clock.now = arrival
            hear_at = hear_from[feeds.RUNS]
            if type(event) is not Run or clock.now >= hear_at:
                quiet_until = -1
                yield event, arrival
                continue
            quiet_until = timers.next_ms if timers.next_ms < hear_at else hear_at - 1
        if (
            type(event) is Run
            and -MINUTE <= arrival - (at := event.completed_ms) <= IMPORTED_MS
            and not (upstreams and graph.is_upstream(event.pipeline))
            and (pipeline := routes.get(event.pipeline, _UNSEEN)) is not _UNSEEN
        ):
            if pipeline is None:
                # Another worker's.
                continue
            tally, mark, rows = pipeline.run_tally, event.max_event_time_ms, event.rows_written
            if (
                not pipeline.watchful
                and event.status == "success"
                and rows != 0
                and mark
                and not event.backfill
                and pipeline.timed_mark_ms <= mark <= at > tally.newest_ms
                and at > tally.oldest_ms
            ):
                if tally.count >= sealed_rows:
                    pipeline.runs.seal(at)
                # A `RunRow`, without the cost of making one.
                pack((at, WROTE, event.run_id, mark, rows, False), tally.packed, -1)
                tally.count += 1
                total = tally.total
                total[WROTE] = total.get(WROTE, 0) + 1
                marks = pipeline.marks
                tally.newest_ms = marks.latest_at = at
                marks.latest = mark
                if mark > marks.highest:
                    marks.highest = mark
                if not pipeline.changed:
                    reviews.note_change(pipeline)
                continue
        if arrival > clock.now:
            clock.now = arrival
        yield event, arrival
        if timers.next_ms < quiet_until:
            quiet_until = timers.next_ms
    if arrival > clock.now:
        clock.now = arrival
