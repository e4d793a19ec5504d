"""The fleet page and the pipeline page. The server draws them whole, and static/live.js keeps them current.

A pipeline's name travels in the query, since a browser would resolve the dots and slashes of a path.
"""

import re
from collections.abc import Awaitable, Callable
from copy import copy
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlencode

import msgspec
from aiohttp import web
from markupsafe import Markup, escape
from msgspec.structs import replace

from tracker.core.ledger import window_totals
from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY, RunTally
from tracker.core.views import slis_of
from tracker.live.session import Session, wall_ms
from tracker.live.shell import UnavailableError
from tracker.model.limits import MAX_NAME_LENGTH
from tracker.model.times import DAY, HOUR, MINUTE, WEEK, to_ms
from tracker.replay.drawing import charts_of, environment
from tracker.replay.explain import explanation_of
from tracker.replay.figures import Report, report_of
from tracker.web.api import find_pipeline, number
from tracker.web.fleet import Fleet, json_response
from tracker.web.overview import Filters, Group, Overview, group_of, merge, overview_of, troubles_of

ROWS_AT_FIRST = 200
MOST_ROWS = 2_000
# A page is drawn between two checkpoints, so it must not read a busy pipeline's whole history.
MOST_EVENTS_DRAWN = 3_000
SPANS = {"10m": 10 * MINUTE, "1h": HOUR, "1d": DAY, "7d": WEEK}
# A word of its own, and no run's id: schedulers often name a run after its time.
_ISO_TIME = re.compile(r"(?<!\S)(?<!run )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d)(?=[.,:;]?(?: |$))")

Page = Callable[[web.Request], Awaitable[web.Response]]


class Pages:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._templates = environment("tracker.web")
        self._templates.globals.update(link=_link, UTC=UTC)
        self._templates.filters["with_short_times"] = with_short_times

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._explaining(self.fleet)),
            web.get("/pipeline", self._explaining(self.pipeline)),
            web.get("/overview", self.overviews),
            web.get("/static/style.css", self.style),
            web.static("/static", Path(__file__).with_name("static")),
        ]

    async def fleet(self, request: web.Request) -> web.Response:
        filters = _filters(request)
        for_workers = request.clone(rel_url=request.rel_url.with_path("/overview").with_query(request.query))
        overview = merge(msgspec.convert(await self._gather(for_workers), list[Overview]), filters.limit)
        return self._render(
            "fleet.html",
            fleet=overview,
            filters=filters,
            more=min(filters.limit + ROWS_AT_FIRST, MOST_ROWS),
            troubles=overview.troubles,
        )

    async def overviews(self, request: web.Request) -> web.Response:
        return json_response(await self._gather(request))

    async def pipeline(self, request: web.Request) -> web.Response:
        name, span = request.query.get("name", ""), request.query.get("span", "")
        if answer := await self._fleet.elsewhere(request, name):
            return answer
        session, now = self._fleet.local(request), wall_ms()
        pipeline, engine = find_pipeline(session, name), session.engine
        terms, report = pipeline.terms, _report_without_runs(pipeline, now)
        affected = engine.graph.affected_by(pipeline.name)
        return self._render(
            "pipeline.html",
            name=pipeline.name,
            group=group_of(pipeline),
            contract=terms.contract,
            about=explanation_of(pipeline, engine, now),
            report=report,
            slis=slis_of(pipeline, engine.clock.now),
            silent=window_totals(pipeline.state.runs).get(EMPTY, 0),
            charts=charts_of(pipeline, report, now - SPANS.get(span, terms.window_ms), MOST_EVENTS_DRAWN),
            spans=SPANS,
            span=span if span in SPANS else "",
            root_cause=engine.graph.root_cause(pipeline.name, engine.clock.now),
            affected=affected,
            consumers=engine.graph.consumers_of([pipeline.name, *affected]),
            snoozes=engine.snoozes.covering(pipeline.name, terms, now),
            quiet_until=engine.snoozes.quiet_until(pipeline.name, terms, now),
            troubles=troubles_of(self._fleet.shell, engine),
        )

    async def style(self, _: web.Request) -> web.Response:
        return web.Response(text=self._templates.get_template("style.css").render(), content_type="text/css")

    async def _gather(self, request: web.Request) -> list[Any]:
        async def own(session: Session) -> list[Overview]:
            return [await overview_of(self._fleet.shell, session, _filters(request))]

        return await self._fleet.gather(request, own)

    def _explaining(self, page: Page) -> Page:
        """Errors are pages too, which turn into the real one by themselves."""

        async def handler(request: web.Request) -> web.Response:
            try:
                return await page(request)
            except UnavailableError as error:
                return self._render("problem.html", 503, title="No answer just now", problem=str(error))
            except web.HTTPNotFound as error:
                return self._render("problem.html", 404, title="Not watched", problem=error.text)

        return handler

    def _render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        values = {"now": wall_ms(), "status": status, "troubles": (), **values}
        text = self._templates.get_template(template).render(values)
        return web.Response(text=text, status=status, content_type="text/html")


def with_short_times(sentence: str, zone: tzinfo, now: int) -> Markup:
    """The core's sentences give ISO 8601 times, which are slow to read and break badly on a phone."""

    def shorten(found: re.Match[str]) -> str:
        try:
            moment = datetime.fromisoformat(found[0]).astimezone(zone)
        except (ValueError, OverflowError):
            return found[0]
        year = f" {moment.year}" if abs(now - to_ms(moment)) > 180 * DAY else ""
        clock = f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"
        return f'<time title="{found[0]}">{moment.day} {moment:%b}{year} {clock}</time>'

    return Markup(_ISO_TIME.sub(shorten, str(escape(sentence))))


def _filters(request: web.Request) -> Filters:
    query, limit = request.query, number(request, "limit", ROWS_AT_FIRST)
    return Filters(
        query.get("q", "").strip()[:MAX_NAME_LENGTH],
        query["state"] if query.get("state") in get_args(Group) else "",
        query.get("owner", ""),
        min(limit, MOST_ROWS),
    )


def _link(page: str, **query: object) -> str:
    """Relative, so that the pages also work under a proxy's prefix."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"./{page}?{given}" if given else f"./{page}"


def _report_without_runs(pipeline: Pipeline, now: int) -> Report:
    """A report counts its runs one by one, where the page has the core's running totals."""
    stand_in = copy(pipeline)
    stand_in.runs, stand_in.state = pipeline.runs, replace(pipeline.state, runs=RunTally())
    return report_of(stand_in, now, grid=True)
