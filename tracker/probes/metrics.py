"""The probe process's own metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracker.model.errors import UserError

_LATENCY_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400, 86400)


class Metrics:
    """Records nothing: for --once, which nobody scrapes."""

    def count_check(self, name: str, kind: str, *, failed: bool) -> None:
        return

    def observe_latency(self, tracer: str, pipeline: str, latency_ms: int) -> None:
        return

    def track_outbox(self, waiting: int, dropped: int = 0) -> None:
        return


class PrometheusMetrics(Metrics):
    def __init__(self) -> None:
        from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

        self._registry = registry = CollectorRegistry()
        self._latency = Histogram(
            "freshness_tracer_latency_seconds",
            "From the writing of a stamp until a read first showed it.",
            ["tracer", "pipeline"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._checks = Counter(
            "freshness_probe_checks", "Finished checks.", ["check", "result"], registry=registry
        )
        self._failing = Gauge(
            "freshness_probe_failing", "1 if the last check failed.", ["pipeline", "check"], registry=registry
        )
        self._waiting = Gauge("freshness_probe_unsent_events", "Not yet acknowledged.", registry=registry)
        self._dropped = Counter("freshness_probe_dropped_events", "Lost to a full buffer.", registry=registry)

    def count_check(self, name: str, kind: str, *, failed: bool) -> None:
        self._checks.labels(kind, "failed" if failed else "ok").inc()
        self._failing.labels(name, kind).set(failed)

    def observe_latency(self, tracer: str, pipeline: str, latency_ms: int) -> None:
        self._latency.labels(tracer, pipeline).observe(latency_ms / 1000)

    def track_outbox(self, waiting: int, dropped: int = 0) -> None:
        self._waiting.set(waiting)
        self._dropped.inc(dropped)

    @contextmanager
    def serving(self, listen: str) -> Iterator[None]:
        from prometheus_client import start_http_server

        host, _, port = listen.rpartition(":")
        try:
            server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", self._registry)
        except (OSError, ValueError, OverflowError) as error:
            raise UserError(f"cannot listen on {listen}: {error}. Set --listen HOST:PORT") from None
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
