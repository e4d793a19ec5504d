"""Runs history through the core, each event arriving at its own time."""

import gc
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path

from tracker.core.engine import DEFAULT_RETENTION_MS, Engine
from tracker.core.timeline import EmptyArchive, Records
from tracker.model.alerts import Alert
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.model.events import Event
from tracker.model.times import NEVER
from tracker.replay.names import look_alikes
from tracker.replay.ordering import IN_MEMORY_EVENTS, in_time_order

_MOST_NOTES = 20


class _Overflow(EmptyArchive):
    """An archive that becomes a temporary RocksDB once the history outgrows memory."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._write: Callable[[Records], None] | None = None

    def write(self, records: Records) -> None:
        if self._write is None:
            from tracker.store.shard import ShardStore

            store = ShardStore(Path(self._stack.enter_context(tempfile.TemporaryDirectory())), durable=False)
            self._stack.callback(store.close)
            self._write = store.write
            self.scan, self.last = store.scan, store.last  # type: ignore[method-assign]
        self._write(records)


@contextmanager
def replayed(
    batches: Iterable[list[Event]],
    contracts: ContractSet,
    *,
    since_ms: int | None = None,
    until_ms: int | None = None,
    on_alerts: Callable[[list[Alert]], None] = lambda _: None,
    on_refusal: Callable[[str], None] | None = None,
    on_note: Callable[[str], None] = lambda _: None,
    retention_ms: int = DEFAULT_RETENTION_MS,
    in_memory: int = IN_MEMORY_EVENTS,
) -> Iterator[Engine]:
    """The engine as of `until_ms`, or else of the last event. Its history can be read inside the block.

    Watching begins with the first event. An event that the core refuses is an error, without `on_refusal`.
    """
    with ExitStack() as stack:
        # Millions of objects without cycles, which the collector would scan again and again.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        pieces = in_time_order(batches, since_ms or 0, until_ms or NEVER, in_memory)
        first = next(pieces, None)
        start = first.times[0] if first else until_ms
        if start is None:
            raise UserError("there are no events in this time range")
        archive = _Overflow(stack)
        engine = Engine(
            contracts, start, archives={0: archive}, retention_ms=retention_ms, known_from_ms=since_ms or 0
        )
        unstored = 0
        for events, times in chain([first] if first else [], pieces):
            for event, reason in engine.apply(events, times):
                message = f"pipeline {getattr(event, 'pipeline', '')!r}: {reason}"
                if on_refusal is None:
                    raise UserError(message)
                on_refusal(message)
            on_alerts(engine.take_alerts())
            unstored += len(events)
            if unstored > 2 * in_memory:
                archive.write(engine.collect()[0].records)
                engine.stored()
                unstored = 0
        engine.conclude(until_ms or engine.clock.now)
        on_alerts(engine.take_alerts())
        for note in islice(look_alikes(engine.pipelines), _MOST_NOTES):
            on_note(note)
        yield engine
