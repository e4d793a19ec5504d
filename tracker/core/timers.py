"""Which pipeline needs a look next. A deadline that moves later keeps its timer: the look finds that out."""

from heapq import heappop, heappush

from tracker.core.pipeline import Pipeline
from tracker.model.times import NEVER


class Timers:
    def __init__(self) -> None:
        # Pipelines on one schedule share their deadlines, so the heap holds each time once.
        self._times: list[int] = []
        self._waiting: dict[int, list[Pipeline]] = {}
        # To be reviewed once the events of the current instant are in. Ordered, so that alerts are too.
        self.woken: dict[Pipeline, None] = {}
        self.next_ms = NEVER

    def wake(self, pipeline: Pipeline, now: int) -> None:
        self.woken[pipeline] = None
        if now < self.next_ms:
            self.next_ms = now

    def set(self, pipeline: Pipeline, due_ms: int) -> None:
        """Only for a time before the one that is set."""
        pipeline.due_ms = due_ms
        self.waiting_for(due_ms).append(pipeline)

    def waiting_for(self, due_ms: int) -> list[Pipeline]:
        if due_ms not in self._waiting:
            self._waiting[due_ms] = []
            heappush(self._times, due_ms)
            if due_ms < self.next_ms:
                self.next_ms = due_ms
        return self._waiting[due_ms]

    def take_woken(self) -> dict[Pipeline, None]:
        woken, self.woken = self.woken, {}
        self.next_ms = self._times[0] if self._times else NEVER
        return woken

    def take_next(self) -> list[Pipeline]:
        """The pipelines set for `next_ms`. One whose `due_ms` is another time has been set again since."""
        waiting = self._waiting.pop(heappop(self._times))
        self.next_ms = self._times[0] if self._times else NEVER
        return waiting
