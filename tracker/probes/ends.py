"""A tracer's steps over SQL and Kafka."""

import asyncio
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING

from tracker.model.probes import KafkaStep, SqlStep
from tracker.model.times import to_datetime
from tracker.probes.checks import now_ms
from tracker.probes.secrets import CheckFailed
from tracker.probes.stamps import StampFinder, fill, to_instant

if TYPE_CHECKING:
    from tracker.probes.databases import Database, Session
    from tracker.stream.tracer import TracerTopic


class SqlEnd:
    """Times without a zone are UTC, as the update step writes them."""

    def __init__(self, step: SqlStep, database: "Database", timeout_ms: int) -> None:
        self._sql = step.sql
        self._run = partial(database.run, timeout_ms=timeout_ms, caller=self)

    async def write(self, stamp_ms: int) -> None:
        def update(session: "Session") -> None:
            values = {"stamp": to_datetime(stamp_ms), "stamp_ms": stamp_ms, "stamp_s": stamp_ms // 1000}
            if not session.change(self._sql, values):
                raise CheckFailed("the statement changed no row: create the tracer's row first")

        await self._run(update)

    async def read(self) -> int | None:
        value = await self._run(lambda session: session.ask(self._sql, "UTC", {}))
        return None if value is None else to_instant(value, UTC, now_ms())


class KafkaEnd:
    def __init__(self, step: KafkaStep, topic: "TracerTopic", timeout_ms: int) -> None:
        self._step = step
        self._topic = topic
        self._timeout = timeout_ms / 1000
        self._finder = StampFinder(step.location)
        self._stamp: int | None = None

    async def write(self, stamp_ms: int) -> None:
        async with asyncio.timeout(self._timeout):
            await self._topic.send(fill(self._step.value or "", stamp_ms).encode())

    async def read(self) -> int | None:
        newest, problem = 0, None
        async with asyncio.timeout(self._timeout):
            async for values in self._topic.new_values():
                now = now_ms()
                for value in values:
                    try:
                        newest = max(newest, self._finder.find(value, now) or 0)
                    except CheckFailed as error:
                        problem = error
                # Kept batch by batch: these records are not read again after a timeout.
                self._stamp = newest or self._stamp
        # Without a key, records of other shapes are other people's traffic.
        if problem and self._step.key and not newest:
            raise problem
        return self._stamp
