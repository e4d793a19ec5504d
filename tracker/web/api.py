"""The JSON API."""

import uuid
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import msgspec
import orjson
from aiohttp import web

from tracker.core.pipeline import Pipeline
from tracker.core.views import Status, budget_of, on_call_order, slis_of, status_of, watched
from tracker.formats.files import split_records
from tracker.live.session import Kind, Session, encode_json, wall_ms
from tracker.model.commands import CancelSnooze, Command, Retire, Snooze
from tracker.model.events import Name
from tracker.model.limits import MAX_REQUEST_RECORDS, MAX_SNOOZE_MS
from tracker.model.times import format_duration
from tracker.store import alert_log
from tracker.web.fleet import Fleet, json_response
from tracker.web.slices import in_slices

_MOST_ALERTS = 100_000
# How many blocks of the alert log a search for one pipeline's alerts reads.
_MOST_BLOCKS_SEARCHED = 20_000


class SnoozeRequest(msgspec.Struct, forbid_unknown_fields=True):
    pattern: Name
    duration_ms: int
    reason: Name


def number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name)
    if text is None:
        return default
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number")
    return int(text)


def find_pipeline(session: Session, name: str) -> Pipeline:
    pipeline = session.engine.pipelines.get(session.contracts.canonical(name))
    if pipeline is None or pipeline.state.retired_ms:
        raise web.HTTPNotFound(text=f"no pipeline is called {name!r}")
    return pipeline


class Api:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._shell = fleet.shell

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/events", self.events),
            web.post("/api/v1/lineage", self.events),
            web.get("/api/pipelines", self.pipelines),
            web.get("/api/pipelines/{name:.+}", self.pipeline),
            web.delete("/api/pipelines/{name:.+}", self.retire),
            web.get("/api/alerts", self.alerts),
            web.get("/api/alerts/feed", self.feed),
            web.get("/api/snoozes", self.snoozes),
            web.post("/api/snoozes", self.snooze),
            web.delete("/api/snoozes/{id}", self.cancel_snooze),
        ]

    async def events(self, request: web.Request) -> web.Response:
        kind: Kind = "events" if request.path == "/events" else "lineage"
        values = split_records(await request.read())
        if len(values) > MAX_REQUEST_RECORDS:
            text = f"the request has {len(values)} records; the limit is {MAX_REQUEST_RECORDS}"
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_RECORDS, len(values), text=text)
        refused = await self._shell.submit(kind, values, request.path)
        reasons = [{"index": index, "reason": reason} for index, reason in refused]
        return json_response(
            {"accepted": len(values) - len(refused), "refused": reasons}, 422 if refused else 200
        )

    async def pipelines(self, request: web.Request) -> web.Response:
        async def own(session: Session) -> list[Status]:
            now, everything = wall_ms(), watched(session.engine.pipelines)
            return [status_of(each, now) async for some in in_slices(everything) for each in some]

        rows = await self._fleet.gather(request, own)
        return json_response(on_call_order(Status(**row) if type(row) is dict else row for row in rows))

    async def pipeline(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if answer := await self._fleet.elsewhere(request, name):
            return answer
        session = self._fleet.local(request)
        pipeline, clock_ms = find_pipeline(session, name), session.engine.clock.now
        status = msgspec.structs.asdict(status_of(pipeline, wall_ms()))
        return json_response(
            status | {"slis": slis_of(pipeline, clock_ms), "budget": budget_of(pipeline, clock_ms)}
        )

    async def alerts(self, request: web.Request) -> web.Response:
        limit, name = min(number(request, "limit", 1000), _MOST_ALERTS), request.query.get("pipeline")

        async def own(session: Session) -> list[Any]:
            return [alert for shard in session.stores for alert in newest_alerts(session, shard, name, limit)]

        found = await self._fleet.gather(request, own)
        if self._shell.shard_count > 1:
            found.sort(key=itemgetter("at_ms"))
        return json_response(found[max(len(found) - limit, 0) :])

    async def feed(self, request: web.Request) -> web.Response:
        if not self._shell.keeps_all_alerts:
            raise web.HTTPBadRequest(text="this tracker's alerts are on Kafka: read them with --broker")
        session = self._fleet.local(request)
        position, after = session.positions[0], request.query.get("after")
        identity, _, block = (after or "").partition(":")
        known = identity == position.identity and block.isascii() and block.isdecimal() and len(block) < 19
        missed = after is not None and not (
            known and position.first_alerts <= int(block) <= position.next_alerts
        )
        cursor = position.first_alerts if after is None or missed else int(block)
        limit, found = min(number(request, "limit", 1000), _MOST_ALERTS), list[msgspec.Raw]()
        # Whole blocks, so the limit can be passed by a little.
        for read, alerts in alert_log.read(session.stores[0], range(cursor, position.next_alerts)):
            found += map(msgspec.Raw, alerts)
            cursor = read + 1
            if len(found) >= limit:
                break
        return json_response({"alerts": found, "cursor": f"{position.identity}:{cursor}", "missed": missed})

    async def snoozes(self, request: web.Request) -> web.Response:
        return json_response(await self._active_snoozes(request))

    async def snooze(self, request: web.Request) -> web.Response:
        try:
            wish = msgspec.json.decode(await request.read(), type=SnoozeRequest)
        except (ValueError, msgspec.DecodeError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        if not 0 < wish.duration_ms <= MAX_SNOOZE_MS:
            raise web.HTTPBadRequest(
                text=f"a snooze lasts up to the limit of {format_duration(MAX_SNOOZE_MS)}"
            )
        now = wall_ms()
        return await self._obey(
            Snooze(uuid.uuid4().hex[:8], wish.pattern, now, now + wish.duration_ms, wish.reason)
        )

    async def cancel_snooze(self, request: web.Request) -> web.Response:
        wanted = request.match_info["id"]
        if all(snooze["id"] != wanted for snooze in await self._active_snoozes(request)):
            raise web.HTTPNotFound(text=f"no active snooze has the id {wanted!r}")
        return await self._obey(CancelSnooze(wanted))

    async def retire(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        answer = await self._fleet.elsewhere(request, name)
        if answer is None:
            find_pipeline(self._fleet.local(request), name)
        elif answer.status != 200:
            return answer
        return await self._obey(Retire(name, wall_ms()))

    async def _obey(self, command: Command) -> web.Response:
        await self._shell.submit("commands", [encode_json(command)], "api")
        return json_response(command)

    async def _active_snoozes(self, request: web.Request) -> list[Any]:
        async def own(session: Session) -> list[Any]:
            return [msgspec.to_builtins(each) for each in session.engine.snoozes.active(wall_ms())]

        # Every worker knows them all, so the others are asked only by one that owns no shard.
        session = self._shell.session
        listing = request.clone(method="GET", rel_url="/api/snoozes")
        found = await (own(session) if session else self._fleet.gather(listing, own))
        return list({snooze["id"]: snooze for snooze in found}.values())


def newest_alerts(session: Session, shard: int, name: str | None, limit: int) -> list[Any]:
    """Oldest first."""
    position = session.positions[shard]
    mark = b"" if name is None else b'"pipeline":' + encode_json(name)

    def newest_first() -> Iterator[Any]:
        oldest = max(position.first_alerts, position.next_alerts - max(_MOST_BLOCKS_SEARCHED, limit))
        for _, alerts in alert_log.read(
            session.stores[shard], range(position.next_alerts - 1, oldest - 1, -1)
        ):
            parsed = (orjson.loads(alert) for alert in reversed(alerts) if mark in alert)
            yield from (alert for alert in parsed if name in (None, alert["pipeline"]))

    return [alert for _, alert in zip(range(limit), newest_first(), strict=False)][::-1]
