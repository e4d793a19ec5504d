"""The notifier's own health: it cannot be the one to say that it delivers nothing."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tracker.model.errors import UserError
from tracker.notify.courier import Courier
from tracker.notify.ledger import Ledger


class Metrics(Collector):
    def __init__(self, ledger: Ledger, couriers: list[Courier]) -> None:
        self.last_read = 0.0
        self._ledger = ledger
        self._couriers = couriers

    def collect(self) -> Iterator[Metric]:
        prefix, by = "freshness_notify_", ["receiver"]
        yield GaugeMetricFamily(
            f"{prefix}last_read_timestamp_seconds", "Last read of alerts.", self.last_read
        )
        yield GaugeMetricFamily(f"{prefix}open_alerts", "Open episodes not held.", self._ledger.open_count())
        yield CounterMetricFamily(
            f"{prefix}unrouted", "Pages and tickets with no route.", self._ledger.unrouted
        )
        queued = GaugeMetricFamily(f"{prefix}queued_messages", "Messages waiting.", labels=by)
        waited = GaugeMetricFamily(f"{prefix}queue_age_seconds", "The oldest message's wait.", labels=by)
        deliveries = CounterMetricFamily(f"{prefix}deliveries", "Messages delivered.", labels=by)
        failures = CounterMetricFamily(f"{prefix}failures", "Attempts that failed.", labels=by)
        backlog = self._ledger.backlog()
        for courier in self._couriers:
            count, oldest_ms = backlog.get(courier.name, (0, 0))
            queued.add_metric([courier.name], count)
            waited.add_metric([courier.name], time.time() - oldest_ms / 1000 if count else 0)
            deliveries.add_metric([courier.name], courier.deliveries)
            failures.add_metric([courier.name], courier.failures)
        yield from (queued, waited, deliveries, failures)


@asynccontextmanager
async def serving(metrics: Metrics, host: str, port: int) -> AsyncIterator[None]:
    registry = CollectorRegistry()
    registry.register(metrics)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), content_type="text/plain; version=0.0.4")

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", health)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UserError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
