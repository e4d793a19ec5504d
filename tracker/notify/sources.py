"""Where alerts come from: the alert topics, or a standalone tracker's feed."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec

from tracker.model.alerts import Alert
from tracker.model.errors import UserError
from tracker.stream.alerts import AlertBatch, read_alerts
from tracker.stream.cluster import Cluster, Topics
from tracker.web.client import TrackerApi

T = TypeVar("T")

_POLL_SECONDS = 0.5
_PAGE_RECORDS = 1_000


class Source(NamedTuple):
    # A position means something only to a source of the same name.
    name: str
    read: Callable[[str | None], AsyncGenerator[AlertBatch, None]]


class _Page(msgspec.Struct):
    alerts: list[Alert]
    cursor: str
    missed: bool = False


def source_of(
    api: TrackerApi | None, cluster: Cluster | None, topics: Topics, group: str | None = None
) -> Source:
    if api:
        return Source("feed", partial(_read_feed, api))
    assert cluster
    # Bad TLS or SASL options fail now; later they would pass for an outage.
    cluster.client_options()
    # A topic that is added later has a history of its own, which must not be delivered as news.
    name = "kafka:" + ",".join(sorted(topics.alert_topics))
    return Source(name, partial(read_alerts, cluster, topics, group=group))


async def _read_feed(api: TrackerApi, cursor: str | None) -> AsyncGenerator[AlertBatch, None]:
    async def page_after(cursor: str | None) -> _Page:
        answer = await asyncio.to_thread(api.get, "/api/alerts/feed", after=cursor, limit=_PAGE_RECORDS)
        return _understand(answer, _Page)

    caught_up = False
    while True:
        page = await page_after(cursor)
        if missed := page.missed:
            page, caught_up = await page_after(None), False
        cursor, caught_up = page.cursor, caught_up or not page.alerts
        yield AlertBatch([(0, alert) for alert in page.alerts], cursor, caught_up, missed)
        if not page.alerts:
            await asyncio.sleep(_POLL_SECONDS)


def _understand(answer: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(answer, shape)
    except msgspec.ValidationError as error:
        raise UserError(f"--url did not answer with alerts: {error}") from None


def recent_from_api(api: TrackerApi, pipeline: str | None, limit: int) -> list[Alert]:
    """Unlike the feed, this is served by Kafka workers too."""
    return _understand(api.get("/api/alerts", pipeline=pipeline, limit=limit), list[Alert])


async def tail(
    source: Source, pipeline: str | None, limit: int, show: Callable[[list[Alert]], None], *, follow: bool
) -> None:
    """Show the last `limit` alerts, oldest first, and with `follow` each later batch."""
    kept: list[tuple[int, Alert]] = []
    live = False
    async with aclosing(source.read(None)) as batches:
        async for batch in batches:
            kept += [entry for entry in batch.alerts if pipeline in (None, entry[1].pipeline)]
            kept.sort(key=itemgetter(0))
            if not live:
                del kept[:-limit]
            if live := live or batch.caught_up:
                show([alert for _, alert in kept])
                kept.clear()
                if not follow:
                    return
