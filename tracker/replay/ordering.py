"""Puts events in the order of their own times, through temporary files if they do not fit in memory."""

import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, NamedTuple

import msgspec

from tracker.model.events import Event, Landing, Lineage, Observation, Run, time_of

IN_MEMORY_EVENTS = 1_000_000
_BLOCK_EVENTS = 2_000
_KINDS = (Run, Landing, Observation, Lineage)

_decode_block = msgspec.msgpack.Decoder(
    tuple[list[Run], list[Landing], list[Observation], list[Lineage]]
).decode


class Sorted(NamedTuple):
    events: list[Event]
    times: list[int]


def in_time_order(
    batches: Iterable[list[Event]], since_ms: int, until_ms: int, in_memory: int = IN_MEMORY_EVENTS
) -> Iterator[Sorted]:
    """The events with since <= time <= until, in pieces. The whole input is read before the first."""
    with ExitStack() as files:
        spills: list[Iterator[Sorted]] = []
        held: list[Event] = []
        for batch in batches:
            if len(held) >= in_memory:
                file = files.enter_context(tempfile.TemporaryFile())
                spills.append(_spill(_within(_sort(held), since_ms, until_ms), file))
                held = []
            held += batch
        yield from _merge([*spills, _blocks(_within(_sort(held), since_ms, until_ms))])


def _sort(events: list[Event], times: list[int] | None = None) -> Sorted:
    if times is None:
        times = [
            each.completed_ms
            if type(each) is Run
            else each.landed_ms
            if type(each) is Landing
            else time_of(each)
            for each in events
        ]
    # A sort asks for each key once, in order, and `next` gives it without a call into Python.
    events.sort(key=partial(next, iter(times)))
    times.sort()
    return Sorted(events, times)


def _within(found: Sorted, since_ms: int, until_ms: int) -> Sorted:
    first, end = bisect_left(found.times, since_ms), bisect_right(found.times, until_ms)
    for values in found:
        del values[end:], values[:first]
    return found


def _blocks(found: Any) -> Iterator[Sorted]:
    """This uses `found` up."""
    for start in range(0, len(found.times), _BLOCK_EVENTS):
        piece = slice(start, start + _BLOCK_EVENTS)
        block = Sorted(found.events[piece], found.times[piece])
        # Let go of them here, so that they are freed right after use, while they are in cache.
        found.events[piece] = found.times[piece] = [None] * len(block.times)
        yield block


def _spill(found: Sorted, file: IO[bytes]) -> Iterator[Sorted]:
    sizes = [
        file.write(msgspec.msgpack.encode([[e for e in block.events if type(e) is kind] for kind in _KINDS]))
        for block in _blocks(found)
    ]
    file.seek(0)

    def read(size: int) -> Sorted:
        by_kind: Iterable[list[Any]] = _decode_block(file.read(size))
        return _sort([event for events in by_kind for event in events])

    return map(read, sizes)


def _merge(sources: list[Iterator[Sorted]]) -> Iterator[Sorted]:
    heads = {source: head for source in sources if (head := next(source, None))}
    while len(heads) > 1:
        until = min(head.times[-1] for head in heads.values())
        events: list[Event] = []
        times: list[int] = []
        for source, head in list(heads.items()):
            count = bisect_right(head.times, until)
            events += head.events[:count]
            times += head.times[:count]
            del head.events[:count], head.times[:count]
            if not head.times:
                del heads[source]
                if following := next(source, None):
                    heads[source] = following
        yield _sort(events, times)
    for source, head in heads.items():
        yield head
        yield from source
