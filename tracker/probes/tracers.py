"""A tracer's update step, and the result steps that read its stamp back."""

from typing import Protocol

from tracker.model.contracts import Contract
from tracker.model.events import Observation
from tracker.model.probes import Probe, Tracer
from tracker.model.times import NEVER, SECOND
from tracker.probes.checks import Check, Context
from tracker.probes.memory import Writes

_REMEMBERED_GAPS = 100


class Writer(Protocol):
    async def write(self, stamp_ms: int) -> None: ...


class Reader(Protocol):
    async def read(self) -> int | None: ...


class UpdateCheck(Check):
    kind = "tracer"

    def __init__(self, tracer: Tracer, writer: Writer, context: Context) -> None:
        super().__init__(tracer.name, tracer.every_ms, tracer.timeout_ms, context)
        self._writer = writer
        self._writes = context.memory.tracers.setdefault(tracer.name, Writes())

    async def run(self) -> None:
        stamp, writes = self.context.clock(), self._writes
        with self.attempt() as outcome:
            await self._writer.write(stamp)
            if self.error or stamp - writes.last_ms > self.every_ms * 1.5:
                writes.gaps = [*writes.gaps[1 - _REMEMBERED_GAPS :], (writes.last_ms, stamp)]
            writes.last_ms = stamp
        self.context.emit(Observation(self.name, self.context.clock(), check="tracer", error=outcome.error))
        self.conclude(outcome.error)

    def excuses(self, stamp_ms: int, threshold_ms: int, now: int, next_look_ms: int) -> bool:
        """Whether the update step is why a pipeline that shows this stamp has nothing newer."""
        last = self._writes.last_ms
        if stamp_ms >= _whole_second(last):
            # The threshold may pass before the next look, while the write that is due still hangs.
            at_risk = now > last + self.every_ms and stamp_ms + threshold_ms <= next_look_ms
            if self.error or at_risk:
                return True
        return any(
            _whole_second(before) <= stamp_ms < _whole_second(after) and now <= after + threshold_ms
            for before, after in self._writes.gaps
        )


def _whole_second(ms: int) -> int:
    """Pipelines may drop a stamp's milliseconds."""
    return ms - ms % SECOND


class ResultCheck(Check):
    kind = "watermark"

    def __init__(
        self, contract: Contract, probe: Probe, update: UpdateCheck, reader: Reader, context: Context
    ) -> None:
        threshold_ms = contract.freshness.threshold_ms
        super().__init__(contract.name, probe.interval_ms(threshold_ms), probe.timeout_ms, context)
        self._threshold_ms = threshold_ms or NEVER
        self._update = update
        self._reader = reader
        self._newest_ms = 0
        self._last_read_ms = 0

    async def run(self) -> None:
        stamp = None
        with self.attempt() as outcome:
            stamp = await self._reader.read()
        now = self.context.clock()
        if not outcome.error:
            self._note(stamp or 0, now)
        # One failed read must not end the excuse, but a far end that stays unreadable is the owner's problem.
        readable = self._last_read_ms > 0 and now - self._last_read_ms <= self._threshold_ms
        next_look_ms = now + self.every_ms + self.timeout_ms
        stalled = readable and self._update.excuses(self._newest_ms, self._threshold_ms, now, next_look_ms)
        self.context.emit(Observation(self.name, now, stamp, error=outcome.error, source_stalled=stalled))
        self.conclude(outcome.error)

    def _note(self, stamp_ms: int, now: int) -> None:
        # When a stamp arrived is known only if the read before this one did not show it.
        if self._newest_ms < stamp_ms <= now and self._last_read_ms and not self.error:
            self.context.metrics.observe_latency(self._update.name, self.name, now - stamp_ms)
        self._newest_ms, self._last_read_ms = stamp_ms, now
