"""Membership of the workers' group, which is Faust's part.

Faust runs the group's consumer in a thread of its own, so a long batch misses no heartbeat, and its sticky
assignor shares out the table's partitions with standbys and tells every worker where the others are. Its
per-message path, its producer and its table recovery are never started: they are too slow for this job and
do not keep state, output and offsets together. `tests/stream/test_group.py` covers each override.
"""

import asyncio
import hashlib
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    InvalidGroupIdError,
    InvalidSessionTimeoutError,
    KafkaError,
)
from faust.app.base import BootStrategy
from faust.assignor import PartitionAssignor
from faust.transport.drivers import aiokafka as driver

from tracker.stream.alerts import stop_consumer
from tracker.stream.cluster import Cluster, Topics

log = logging.getLogger(__name__)
# Faust would log each step of its start under this module's name.
_faust_log = logging.getLogger("faust")

# A dead worker's shards are given to the others after this long. Brokers allow 6 s and up by default.
SESSION_TIMEOUT_MS = 8_000
_HEARTBEAT_MS = 500
_LEAVE_SECONDS = 1
_REFUSALS = (
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    InvalidGroupIdError,
    InvalidSessionTimeoutError,
)


@dataclass(frozen=True)
class Assignment:
    active: frozenset[int]
    standby: frozenset[int]
    # The other workers' active shards, by URL.
    peers: dict[str, list[int]]


class _Assignor(PartitionAssignor):  # type: ignore[misc]
    @property
    def is_for_another_url(self) -> bool:
        """A static member that returns is handed its last assignment, with the URL that it had then."""
        return str(self._url) not in self.changelog_distribution

    def on_assignment(self, assignment: Any) -> None:
        try:
            super().on_assignment(assignment)
        except AssertionError:
            if not self.is_for_another_url:
                raise


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    logger = _faust_log

    def _create_worker_consumer(self, transport: Any) -> Any:
        app = self.app
        return AIOKafkaConsumer(
            **app.cluster.client_options(),
            group_id=app.conf.id,
            # A static member gets its shards back at once after a crash, without waiting out its own session.
            group_instance_id=app.instance_id,
            partition_assignment_strategy=[app.assignor],
            enable_auto_commit=False,
            session_timeout_ms=SESSION_TIMEOUT_MS,
            rebalance_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=_HEARTBEAT_MS,
            request_timeout_ms=2 * SESSION_TIMEOUT_MS,
            # This consumer is never polled.
            max_poll_interval_ms=2**31 - 1,
        )

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self._consumer.pause(*self._consumer.assignment())
        if self.app.assignor.is_for_another_url:
            # Only a rebalance tells the others where this worker is now.
            self._consumer._coordinator.request_rejoin()
        else:
            await super().on_partitions_assigned(assigned, generation_id)

    async def on_thread_stop(self) -> None:
        # A static member does not announce its leaving, and the others would wait for its session to end.
        if self._consumer is not None and self._consumer._coordinator is not None:
            self._consumer._coordinator._group_instance_id = None
            # Faust blocks the main thread until this one ends, and a frozen broker would keep it waiting.
            with suppress(TimeoutError):
                await asyncio.wait_for(stop_consumer(self._consumer), _LEAVE_SECONDS)
            await self._consumer._client.close()
        await super().on_thread_stop()


class _Consumer(driver.Consumer):  # type: ignore[misc]
    logger = _faust_log

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def verify_all_partitions_active(self) -> None:
        """It would complain that the paused partitions are not fetched."""


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer


class _GroupOnly(BootStrategy):  # type: ignore[misc]
    def server(self) -> Iterable[Any]:
        return [self.app.consumer]


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _GroupOnly
    logger = _faust_log

    cluster: Cluster
    instance_id: str
    changelog: str
    on_change: Callable[[Assignment | None], None]

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    async def on_first_start(self) -> None:
        """Faust would create folders for its own stores."""

    async def on_started(self) -> None:
        await self.consumer.subscribe([self.changelog])

    async def on_stop(self) -> None:
        """There is no stream to drain."""

    async def _on_partitions_revoked(self, revoked: Any) -> None:
        self.on_change(None)

    async def _on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        assignor, own_url = self.assignor, str(self.conf.canonical_url)
        peers = {
            url: sorted(topics[self.changelog])
            for url, topics in assignor.table_metadata(self.changelog).items()
            if url != own_url and topics.get(self.changelog)
        }
        active = frozenset(each.partition for each in assignor.assigned_actives())
        standby = frozenset(each.partition for each in assignor.assigned_standbys())
        self.on_change(Assignment(active, standby, peers))


class Membership:
    def __init__(self, app: Any) -> None:
        self._app = app

    def check(self) -> None:
        """Raise what has put this worker out of the group for good, such as a missing permission."""
        coordinator = self._app.consumer._thread._consumer._coordinator
        try:
            coordinator.check_errors()
        except KafkaError as error:
            if isinstance(error, _REFUSALS) or coordinator._coordination_task.done():
                raise
            # Such as a coordinator that is still loading after a restart. aiokafka tries again now.
            log.warning("the group is in trouble: %s", error)


def instance_id(folder: Path, url: str) -> str:
    """The same after a restart, on another port or with the folder wiped, and different for every worker.

    Containers can share a host name and a path, so the URL at which the folder was first used is part of it.
    """
    note = folder / "first-url"
    # Without the note, all that is lost is the quick return on another port.
    with suppress(OSError):
        if note.exists():
            url = note.read_text(errors="replace")
        else:
            note.write_text(url)
    return hashlib.sha256(f"{socket.gethostname()} {url} {folder.resolve()}".encode()).hexdigest()[:24]


@asynccontextmanager
async def join_group(
    cluster: Cluster,
    topics: Topics,
    *,
    url: str,
    identity: str,
    standbys: int,
    on_change: Callable[[Assignment | None], None],
) -> AsyncIterator[Membership]:
    """`on_change` gets None when a rebalance begins, and the new assignment when it ends."""
    app = _App(
        topics.app_id,
        broker=[f"kafka://{broker}" for broker in cluster.brokers.split(",")],
        canonical_url=url,
        table_standby_replicas=standbys,
        stream_wait_empty=False,
        web_enabled=False,
        PartitionAssignor=_Assignor,
        loop=asyncio.get_running_loop(),
    )
    app.cluster, app.changelog, app.on_change = cluster, topics.changelog, on_change
    app.instance_id = identity
    # The table is what makes the assignor treat the changelog's partitions as state that has standbys.
    app.Table("pipelines", changelog_topic=app.topic(topics.changelog))
    try:
        await app.start()
        yield Membership(app)
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), _LEAVE_SECONDS + 1)
