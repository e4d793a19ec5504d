"""What is posted to a worker goes onto the input topics, so that it is as durable as any other input."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack

from tracker.core.watermark import CLOCK_TOLERANCE_MS
from tracker.formats.native import decode_events
from tracker.formats.openlineage import LineageReader
from tracker.live.session import Kind, wall_ms
from tracker.model.contracts import ContractSet
from tracker.model.events import Landing, time_of
from tracker.model.limits import MAX_EVENT_BYTES, MAX_LINEAGE_EVENT_BYTES
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.publish import TIMEOUT_SECONDS, Publisher


class Gateway:
    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster = cluster
        self._topics = topics
        self._stack = AsyncExitStack()
        self._publisher: Publisher | None = None
        self._starting = asyncio.Lock()

    async def publish(
        self, kind: Kind, values: Sequence[bytes], contracts: ContractSet
    ) -> list[tuple[int, str]]:
        """Gives the records that will be refused. They are published too, and so reach the rejected topic."""
        topics, refused = self._topics, list[tuple[int, str]]()
        records: defaultdict[str, list[tuple[str, bytes]]] = defaultdict(list)
        if kind == "events":
            events, refused = decode_events(values, contracts.zone_of)
            bad, horizon = dict(refused), wall_ms() + CLOCK_TOLERANCE_MS
            records[topics.runs] += [("", values[position]) for position in bad]
            good = (position for position in range(len(values)) if position not in bad)
            for position, event in zip(good, events, strict=True):
                topic = topics.landings if isinstance(event, Landing) else topics.runs
                records[topic].append((event.pipeline, values[position]))
                if time_of(event) > horizon:
                    refused.append((position, "its time is over 5m after its arrival"))
        else:
            # One key, so that a run's events stay in order.
            records[topics.lineage if kind == "lineage" else topics.commands] = [
                ("", each) for each in values
            ]
            if kind == "lineage":
                refused = LineageReader({}, contracts).decode(values).refused
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                async with self._starting:
                    if self._publisher is None:
                        self._publisher = await self._stack.enter_async_context(
                            Publisher(self._cluster, topics)
                        )
                    publisher = self._publisher
                for topic, keyed in records.items():
                    await publisher.publish_records(
                        topic, [each for each in keyed if len(each[1]) <= _most(topic, topics)]
                    )
        except BaseException:
            await self.close()
            raise
        return sorted(refused)

    async def close(self) -> None:
        """A producer that has failed stays failed, so the next request starts another."""
        stack, self._stack, self._publisher = self._stack, AsyncExitStack(), None
        await stack.aclose()


def _most(topic: str, topics: Topics) -> int:
    """A record past its limit has been refused in the answer, and the topic might not take it."""
    return MAX_LINEAGE_EVENT_BYTES if topic == topics.lineage else MAX_EVENT_BYTES
