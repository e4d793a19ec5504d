"""One session on Kafka: read, apply and checkpoint in turn, until the shards move or something fails."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from tracker.live.session import Session, wall_ms
from tracker.live.shell import SHORTEST_OUTAGE_MS, Shell
from tracker.model.times import MINUTE, SECOND
from tracker.stream.checkpoint import ShardWriter, checkpoint
from tracker.stream.inputs import Inputs
from tracker.stream.reader import Reader

log = logging.getLogger(__name__)

_CHECKPOINT_MS = SECOND
# In a backlog no alert is waiting, and the cost of a checkpoint grows with the pipelines that changed.
_BACKLOG_CHECKPOINT_MS = 5 * SECOND
_BACKLOG_CHECKPOINT_EVENTS = 1_000_000
_IDLE_CHECKPOINT_MS = 30 * SECOND
# A steady stream of alerts must leave time to read.
_SHORTEST_CHECKPOINT_GAP_MS = 25
_SHORTEST_ROUND_SECONDS = 0.005
# An input that stalls for longer leaves too much unread to call what is open news.
_LONGEST_STALL_MS = 15 * MINUTE


class CheckpointTiming:
    def __init__(self, session: Session, inputs: Inputs) -> None:
        self._session = session
        self._inputs = inputs
        self._was_drained = False
        self.checkpointed()
        # Checkpoint as soon as the input is drained: after a start, a backlog or new contracts.
        self.urgent = True

    def checkpointed(self) -> None:
        self._last_ms, self._events_then, self.urgent = wall_ms(), self._session.counters.events, False

    def is_due(self, now: int, drained: bool) -> bool:
        """To be asked once in each round."""
        session, since = self._session, now - self._last_ms
        if session.engine.clock.in_backlog and not drained:
            events = session.counters.events - self._events_then
            due = since >= _BACKLOG_CHECKPOINT_MS or events >= _BACKLOG_CHECKPOINT_EVENTS
        elif session.has_news or (drained and self.urgent):
            due = since >= _SHORTEST_CHECKPOINT_GAP_MS
        else:
            due = since >= (_CHECKPOINT_MS if self._inputs.has_moved else _IDLE_CHECKPOINT_MS)
        self.urgent |= not (drained or self._was_drained)
        self._was_drained = drained
        return due


class Watch:
    def __init__(
        self,
        shell: Shell,
        session: Session,
        inputs: Inputs,
        reader: Reader,
        writers: Mapping[int, ShardWriter],
    ) -> None:
        self._shell = shell
        self._session = session
        self._inputs = inputs
        self._reader = reader
        self._writers = writers
        # When every input last answered. A broker that is away can hold up a call without failing it.
        self.reached_ms = wall_ms()

    async def run(self, is_over: Callable[[], bool]) -> None:
        """Ends with a checkpoint once `is_over`, and without one when the inputs have to be opened again."""
        session, inputs, loop = self._session, self._inputs, asyncio.get_running_loop()
        self._inherit_grace()
        timing, checked_ms = CheckpointTiming(session, inputs), wall_ms()
        while True:
            began = loop.time()
            await inputs.fetch()
            self._note_contact()
            now = self._shell.set_time(session)
            timing.urgent |= session.follow(self._shell.contracts.current)
            session.engine.advance(inputs.step())
            drained = inputs.drained
            if drained and now - session.engine.clock.now < _LONGEST_STALL_MS:
                self._shell.caught_up(session)
            over = is_over()
            due = timing.is_due(now, drained) or over
            if due or now - checked_ms >= _CHECKPOINT_MS:
                # Timers may have fired for want of events that are on a partition we did not know of.
                if len(await self._reader.partitions()) != len(inputs.cursors):
                    log.info("an input topic has new partitions")
                    return
                checked_ms = now
            if due:
                await self._checkpoint()
                timing.checkpointed()
            if over:
                return
            await asyncio.sleep(max(began + _SHORTEST_ROUND_SECONDS - loop.time(), 0) if drained else 0)

    async def _checkpoint(self) -> None:
        for position in self._session.positions.values():
            position.grace_ends_ms = self._shell.grace_ends_ms
        await checkpoint(self._session, self._writers, self._inputs.record_offsets())
        self._inputs.checkpointed()

    def _note_contact(self) -> None:
        if not any(cursor.error for cursor in self._inputs.cursors):
            self._shell.note_outage(self.reached_ms)
            self.reached_ms = wall_ms()

    def _inherit_grace(self) -> None:
        """This worker may not have been there to see the last outage."""
        now = wall_ms()
        for position in self._session.positions.values():
            self._shell.extend_grace(position.grace_ends_ms)
            if 0 < position.written_ms < now - _IDLE_CHECKPOINT_MS - SHORTEST_OUTAGE_MS:
                # Nobody knows whether the broker was up meanwhile, so producers get the time to reconnect.
                self._shell.extend_grace(now + SHORTEST_OUTAGE_MS)
