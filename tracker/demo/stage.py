"""Plays the example traffic to a throwaway tracker, or to Kafka."""

import asyncio
import signal
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tracker.core.engine import DEFAULT_RETENTION_MS
from tracker.demo.traffic import Publish, play
from tracker.live.contracts import WatchedContracts
from tracker.live.session import encode_json, wall_ms
from tracker.live.shell import UnavailableError
from tracker.model.alerts import Alert
from tracker.model.times import SECOND
from tracker.standalone.server import Standalone
from tracker.stream.cluster import Cluster, Topics
from tracker.web.server import Listen, serve

CONTRACTS = Path(__file__).with_name("contracts.yaml")
_LOOPBACK = "127.0.0.1"


async def play_standalone(
    port: int, duration_ms: int | None, on_start: Callable[[str], None], on_alert: Callable[[Alert], None]
) -> None:
    """`on_start` gets the address of the pages, and `on_alert` the alerts that are not about the past."""
    listen, started = Listen(_LOOPBACK, _free_port(port)), wall_ms()

    def show(records: Sequence[bytes]) -> None:
        for alert in (msgspec.json.decode(record, type=Alert) for record in records):
            if alert.details.get("opened_ms", alert.at_ms) >= started:
                on_alert(alert)

    with tempfile.TemporaryDirectory(prefix="freshness-demo-") as folder:
        shell = Standalone(WatchedContracts([CONTRACTS]), Path(folder), DEFAULT_RETENTION_MS, show)

        async def traffic() -> None:
            on_start(listen.url)
            # The tracker turns events away once it has been told to stop.
            with suppress(UnavailableError):
                await _play_for(
                    duration_ms, lambda events: shell.submit("events", [*map(encode_json, events)], "demo")
                )

        await serve(shell, listen, traffic)


async def play_to_kafka(cluster: Cluster, topics: Topics, duration_ms: int | None) -> None:
    from tracker.stream.publish import Publisher
    from tracker.stream.topics import ensure_topics

    task = asyncio.current_task()
    assert task is not None
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, task.cancel)
    with suppress(asyncio.CancelledError):
        async with cluster.explaining_errors():
            await ensure_topics(cluster, topics)
            async with Publisher(cluster, topics) as publisher:
                await _play_for(duration_ms, publisher.publish)


async def _play_for(duration_ms: int | None, publish: Publish) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(None if duration_ms is None else duration_ms / SECOND):
            await play(publish)


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server((_LOOPBACK, wanted))
    except OSError:
        probe = socket.create_server((_LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])
