"""The live tracker on Kafka.

For each assignment: fence the shards' last owners, bring their folders up to the end of the changelog, load
them, and then read, apply and checkpoint in turn. Whatever goes wrong, the answer is the same: drop the
memory and start those steps again. What was committed is in the changelog, and the rest is read anew.
"""

import asyncio
import logging
import shutil
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from aiokafka.errors import KafkaError

from tracker.live.contracts import WatchedContracts
from tracker.live.session import Kind, Session, wall_ms
from tracker.live.shell import InputLag, Readiness, Shell, UnavailableError
from tracker.model.errors import UserError
from tracker.model.times import MINUTE, SECOND, format_duration
from tracker.store.shard import ShardStore, StoreError, exclusive
from tracker.stream import changelog
from tracker.stream.checkpoint import ShardWriter, start_writers
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.gateway import Gateway
from tracker.stream.group import Assignment, Membership, instance_id, join_group
from tracker.stream.inputs import Inputs
from tracker.stream.noise import quieten_aiokafka
from tracker.stream.reader import Reader
from tracker.stream.topics import check_topics, ensure_topics
from tracker.stream.watch import Watch

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.5
# What a last checkpoint may take. Supervisors kill after 10 s or more, and leaving the group comes after it.
_STOP_SECONDS = 3
_READY_LAG_MS = 5 * SECOND
# So many within this time, and rebuilding the folder is not going to help.
_MOST_DISK_FAILURES = 3
_DISK_FAILURE_MEMORY_MS = 60 * MINUTE


@dataclass(frozen=True)
class Settings:
    cluster: Cluster
    topics: Topics
    data_dir: Path
    url: str
    shards: int
    standbys: int


class Worker(Shell):
    def __init__(self, contracts: WatchedContracts, retention_ms: int, settings: Settings) -> None:
        super().__init__(contracts, retention_ms)
        self._settings = settings
        self._folder = settings.data_dir / settings.topics.app_id
        self._gateway = Gateway(settings.cluster, settings.topics)
        self._assignment: Assignment | None = None
        self._rebalancing = True
        self._stopping = False
        self._stores: dict[int, ShardStore] = {}
        self._inputs: Inputs | None = None
        self._doing = "connecting to Kafka"
        self._reading_since_ms: int | None = None
        self._unreachable_since_ms = 0
        self._fixed_shard_count: int | None = None
        self._disk_failures_ms: list[int] = []

    def stop(self) -> None:
        self._stopping = True

    def peers(self) -> dict[str, list[int]]:
        peers = self._assignment.peers if self._assignment else {}
        return {url: own for url, shards in peers.items() if (own := self._real(shards))}

    def inputs(self) -> list[InputLag]:
        return self._inputs.lags() if self._inputs else []

    async def submit(self, kind: Kind, values: Sequence[bytes], origin: str) -> list[tuple[int, str]]:
        try:
            return await self._gateway.publish(kind, values, self.contracts.current)
        except (KafkaError, TimeoutError) as error:
            raise UnavailableError(f"Kafka did not take the records: {error!r}") from None

    def readiness(self) -> Readiness:
        state = Readiness(False, self._doing, lost_records=self.counters.lost_records)
        if self._assignment:
            state.shards, state.standby_shards = map(
                self._real, (self._assignment.active, self._assignment.standby)
            )
            state.ready = not (state.shards or self._rebalancing)
        if self.session is None or self._inputs is None:
            return state
        lags, behind = self._inputs.lags(), wall_ms() - self.session.engine.clock.now
        state.stalled_inputs = [each for each in lags if each.stalled]
        state.lag_records = sum(each.records for each in lags)
        state.uncommitted_records, state.reading_since_ms = self._inputs.uncommitted, self._reading_since_ms
        # Before the first record of a first start, there is no clock yet.
        state.clock_lag_seconds = max(behind, 0) / 1000 if self.session.engine.clock.now else 0
        state.ready = behind < _READY_LAG_MS and state.uncommitted_records is not None
        state.reason = "ready"
        if not state.ready:
            state.reason = f"behind by {format_duration(int(state.clock_lag_seconds * 1000))}"
            state.reason += f" and {state.lag_records} records"
        for each in state.stalled_inputs[:3]:
            state.reason += f"; {each.topic}/{each.partition} is stalled: {each.stalled}"
        return state

    async def run(self) -> None:
        quieten_aiokafka()
        with exclusive(self._folder):
            async with self._settings.cluster.explaining_errors(), AsyncExitStack() as stack:
                stack.callback(self._keep_stores, frozenset())
                stack.push_async_callback(self._gateway.close)
                work = asyncio.create_task(self._work())
                stack.push_async_callback(_cancel, work)
                while not (work.done() or self._stopping):
                    await asyncio.wait([work], timeout=0.1)
                await asyncio.wait([work], timeout=_STOP_SECONDS)
                if work.done():
                    work.result()
                else:
                    log.warning("Kafka does not answer: what is in no checkpoint will be read again")

    async def _work(self) -> None:
        settings = self._settings
        await self._prepare_topics()
        self._doing = "joining the group"
        async with join_group(
            settings.cluster,
            settings.topics,
            url=settings.url,
            identity=instance_id(self._folder, settings.url),
            standbys=settings.standbys,
            on_change=self._on_change,
        ) as membership:
            self._membership: Membership = membership
            while not self._stopping:
                membership.check()
                # Waiting for the broker or the group is not being stuck: a restart would not help.
                self.alive_ms = wall_ms()
                if self._assignment and not self._rebalancing:
                    await self._serve_or_recover(self._assignment)
                else:
                    await asyncio.sleep(0.01)

    async def _prepare_topics(self) -> None:
        cluster, topics = self._settings.cluster, self._settings.topics
        await ensure_topics(cluster, topics, self._settings.shards)
        for finding in await check_topics(cluster, topics):
            if finding.problem and finding.role == "changelog":
                raise UserError(f"topic {finding.topic}: {finding.problem}")
            if finding.problem or finding.advice:
                log.warning("topic %s: %s", finding.topic, finding.problem or finding.advice)
            if finding.role == "changelog":
                self.shard_count = finding.partitions or 1

    def _on_change(self, assignment: Assignment | None) -> None:
        # The shards are watched all through a rebalance: if one moves, its new owner fences this worker.
        self._rebalancing = assignment is None
        self._assignment = assignment or self._assignment

    def _real(self, shards: Sequence[int] | frozenset[int]) -> list[int]:
        """Partitions that were added to the changelog after its first write hold no shard."""
        return sorted(shard for shard in shards if shard < self.shard_count)

    def _keep_stores(self, shards: frozenset[int]) -> None:
        for shard in self._stores.keys() - shards:
            self._stores.pop(shard).close()
        for shard in shards - self._stores.keys():
            self._stores[shard] = changelog.open_store(self._folder / f"shard-{shard}")

    async def _serve_or_recover(self, assignment: Assignment) -> None:
        try:
            await self._serve(assignment)
        except StoreError as error:
            recent = [each for each in self._disk_failures_ms if each > wall_ms() - _DISK_FAILURE_MEMORY_MS]
            self._disk_failures_ms = [*recent, wall_ms()]
            self._keep_stores(frozenset())
            if len(self._disk_failures_ms) >= _MOST_DISK_FAILURES:
                raise UserError(f"stopping, so that other workers take over: {error}") from None
            log.error("rebuilding the data folder from the changelog: %s", error)
            for folder in self._folder.glob("shard-*"):
                shutil.rmtree(folder, ignore_errors=True)
        except (KafkaError, OSError) as error:
            self._unreachable_since_ms = self._unreachable_since_ms or wall_ms()
            self._doing = f"recovering from {error!r}"
            log.warning("%s", self._doing)
            # Also gives a worker that was fenced the time to learn that it has lost its shards.
            await self._wait(asyncio.ensure_future(asyncio.sleep(_RETRY_SECONDS)), assignment)

    async def _serve(self, assignment: Assignment) -> None:
        cluster, topics = self._settings.cluster, self._settings.topics
        async with AsyncExitStack() as stack:
            log_reader = await stack.enter_async_context(Reader(cluster, [topics.changelog]))
            self._doing = "restoring state from the changelog"
            self.shard_count = await self._stored_shard_count(log_reader) or self.shard_count
            self._keep_stores(frozenset(self._real(assignment.active | assignment.standby)))
            active = {shard: self._stores[shard] for shard in self._real(assignment.active)}
            standby = {shard: self._stores[shard] for shard in self._real(assignment.standby)}
            writers = {shard: ShardWriter(cluster, topics, shard) for shard in active}
            stack.push_async_callback(lambda: asyncio.gather(*(each.close() for each in writers.values())))
            await start_writers(writers.values(), log_reader)
            self.note_outage(self._unreachable_since_ms or wall_ms())
            self._unreachable_since_ms = 0
            restoring = _background(
                stack, changelog.follow(log_reader, topics.changelog, active, forever=False)
            )
            if not await self._wait(restoring, assignment):
                return
            following = _background(
                stack, changelog.follow(log_reader, topics.changelog, standby, forever=True)
            )
            if not active:
                self._doing = "standing by"
                await self._wait(following if standby else asyncio.Future(), assignment)
                return
            reader = await stack.enter_async_context(Reader(cluster, topics.inputs, lazy=True))
            session = Session(
                self.contracts.current,
                active,
                self.shard_count,
                self.retention_ms,
                self.counters,
                first_clock_ms=0,
            )
            inputs = await Inputs.open(reader, topics, session)
            log.info("watching %d pipelines in shards %s", len(session.engine.pipelines), sorted(active))
            self.session, self._inputs = session, inputs
            self._reading_since_ms = self._reading_since_ms or wall_ms()
            watch = Watch(self, session, inputs, reader, writers)

            def is_over() -> bool:
                if following.done():
                    following.result()
                return self._is_over(assignment)

            try:
                await watch.run(is_over)
            except (KafkaError, OSError):
                self._unreachable_since_ms = watch.reached_ms
                raise
            finally:
                self.session = self._inputs = None

    async def _stored_shard_count(self, reader: Reader) -> int | None:
        """Never from the data folder, which may be from another changelog."""
        if self._fixed_shard_count is None:
            topic = self._settings.topics.changelog
            self._fixed_shard_count = await changelog.stored_shard_count(reader, topic)
        return self._fixed_shard_count

    def _is_over(self, assignment: Assignment) -> bool:
        self._membership.check()
        now = self._assignment or assignment
        return self._stopping or (now.active, now.standby) != (assignment.active, assignment.standby)

    async def _wait(self, task: "asyncio.Future[None]", assignment: Assignment) -> bool:
        """False if the assignment ended first."""
        while not task.done() and not self._is_over(assignment):
            self.alive_ms = wall_ms()
            await asyncio.wait([task], timeout=0.05)
        return task.done() and task.result() is None


def _background(stack: AsyncExitStack, work: Coroutine[None, None, None]) -> "asyncio.Task[None]":
    task = asyncio.create_task(work)
    stack.push_async_callback(_cancel, task)
    return task


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
