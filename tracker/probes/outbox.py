"""Holds events until the tracker has them."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from tracker.model.events import Landing, Observation
from tracker.probes.memory import Memory
from tracker.probes.metrics import Metrics
from tracker.probes.secrets import Secrets
from tracker.stream.cluster import Cluster, Topics

if TYPE_CHECKING:
    from tracker.web.client import TrackerApi

log = logging.getLogger(__name__)

Send = Callable[[Sequence[Observation | Landing]], Awaitable[None]]
Destination = Callable[[], AbstractAsyncContextManager[Send]]

# For each kind of event, so that a flood of observations never pushes out a landing.
MAX_UNSENT = 100_000
_BATCH = 5_000
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1
_SLOW_SECONDS = 10


def to_tracker(api: "TrackerApi") -> Destination:
    from tracker.web.client import ApiError

    async def send(events: Sequence[Observation | Landing]) -> None:
        try:
            await asyncio.to_thread(api.request, "POST", "/events", msgspec.json.encode(events))
        except ApiError as error:
            if error.status != 422:
                raise
            # The others were taken, and these would only be refused again.
            log.error("the tracker refused some events: %s", error)

    @asynccontextmanager
    async def connect() -> AsyncIterator[Send]:
        yield send

    return connect


def to_kafka(cluster: Cluster, topics: Topics) -> Destination:
    from tracker.stream.publish import Publisher

    # Wrong TLS or SASL options fail now, and not as an endless outage.
    cluster.client_options()

    @asynccontextmanager
    async def connect() -> AsyncIterator[Send]:
        async with cluster.explaining_errors(), Publisher(cluster, topics) as publisher:
            yield publisher.publish

    return connect


class Outbox:
    def __init__(self, memory: Memory, metrics: Metrics, limit: int = MAX_UNSENT) -> None:
        self._memory = memory
        self._metrics = metrics
        self._landings = deque(memory.unsent_landings, limit)
        self._restores = deque(memory.unsent_restores, limit)
        self._looks: deque[Observation] = deque(maxlen=limit)
        self._queues: tuple[deque[Any], ...] = (self._landings, self._restores, self._looks)
        self._sending: list[Observation | Landing] = []
        self._filled = asyncio.Event()

    def __len__(self) -> int:
        return len(self._sending) + sum(map(len, self._queues))

    def add(self, event: Observation | Landing) -> None:
        queue = self._queues[0 if isinstance(event, Landing) else 1 if event.check == "restore" else 2]
        dropped = len(queue) == queue.maxlen
        queue.append(event)
        self._metrics.track_outbox(len(self), dropped)
        self._filled.set()

    def remember(self) -> None:
        """Put into the memory the unsent events that no later look would repeat."""
        unsent = [*self._sending, *self._landings, *self._restores]
        self._memory.unsent_landings = [each for each in unsent if isinstance(each, Landing)]
        self._memory.unsent_restores = [
            each for each in unsent if isinstance(each, Observation) and each.check == "restore"
        ]

    async def deliver(self, destination: Destination) -> None:
        async with destination() as send:
            await self._flush(send)

    async def _flush(self, send: Send) -> None:
        while self:
            if not self._sending:
                self._sending = list(islice(self._take(), _BATCH))
            # Kafka's producer does not fail in an outage: it retries for ever.
            notice = asyncio.get_running_loop().call_later(
                _SLOW_SECONDS, log.warning, "events are waiting: their destination does not answer"
            )
            try:
                await send(self._sending)
            finally:
                notice.cancel()
            self._sending = []
            self._metrics.track_outbox(len(self))

    async def emptied(self) -> None:
        while self:
            await asyncio.sleep(_GATHER_SECONDS)

    def _take(self) -> Iterator[Observation | Landing]:
        for queue in self._queues:
            while queue:
                yield queue.popleft()

    async def deliver_forever(self, destination: Destination, secrets: Secrets) -> None:
        failing = False
        while True:
            try:
                async with destination() as send:
                    while True:
                        self._filled.clear()
                        await self._flush(send)
                        if failing:
                            log.info("events are being delivered again")
                        failing = False
                        await self._filled.wait()
                        await asyncio.sleep(_GATHER_SECONDS)
            except Exception as error:
                if not failing:
                    log.warning("cannot deliver events; keeping them: %s", secrets.describe(error))
                failing = True
                await asyncio.sleep(_RETRY_SECONDS)
