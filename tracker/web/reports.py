"""The API behind `freshness report` and `freshness explain`."""

from typing import Any
from zoneinfo import ZoneInfo

from aiohttp import web

from tracker.core.pipeline import Pipeline
from tracker.live.session import Session, wall_ms
from tracker.live.shell import UnavailableError
from tracker.model.limits import MAX_WINDOW_MS
from tracker.model.times import format_duration
from tracker.replay.explain import explanation_of
from tracker.replay.figures import Report, report_of
from tracker.replay.selection import matching, month_bounds, parse_targets
from tracker.web.api import find_pipeline, number
from tracker.web.fleet import Fleet, json_response
from tracker.web.slices import in_slices

# A report reads a pipeline's whole window from the store, so few fit between two turns of the tracker.
_SLICE = 4
# Where each month begins first.
_FIRST_ZONE = ZoneInfo("Pacific/Kiritimati")


class Reports:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/report", self.report), web.get("/api/explain/{name:.+}", self.explain)]

    async def explain(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if answer := await self._fleet.elsewhere(request, name):
            return answer
        session = self._fleet.local(request)
        return json_response(explanation_of(find_pipeline(session, name), session.engine, wall_ms()))

    async def report(self, request: web.Request) -> web.Response:
        query = request.query
        window, month, grid = number(request, "window_ms", 0), query.get("month"), number(request, "grid", 0)
        if "window_ms" in query and not 0 < window <= MAX_WINDOW_MS:
            raise web.HTTPBadRequest(
                text=f"a window lasts up to the limit of {format_duration(MAX_WINDOW_MS)}"
            )
        if month is not None and month_bounds(month, _FIRST_ZONE)[0] > wall_ms():
            raise web.HTTPBadRequest(text=f"{month} has not begun")
        targets = parse_targets(query["targets"]) if "targets" in query else []

        def one(pipeline: Pipeline, now: int, cutoff: int) -> Report:
            terms = pipeline.terms
            since, end = (
                month_bounds(month, terms.workdays.zone)
                if month
                else (now - (window or terms.window_ms), now)
            )
            until = max(min(end, now), since)
            report = report_of(
                pipeline,
                until,
                since_ms=since,
                period_end_ms=end,
                known_from_ms=min(cutoff, until),
                targets=targets,
                grid=bool(grid),
            )
            report.kept_from_ms = cutoff if since < cutoff else None
            return report

        async def own(session: Session) -> list[Report]:
            chosen, clock = matching(session.engine, query.getall("pipeline", [])), session.engine.clock
            if "owner" in query:
                chosen = [each for each in chosen if each.terms.contract.owner == query["owner"]]
            now, reports = clock.now, []
            async for some in in_slices(chosen, _SLICE):
                if self._fleet.shell.session is not session:
                    raise UnavailableError("the workers are sharing out their shards")
                reports += [one(each, now, clock.cutoff_ms) for each in some]
            return reports

        rows: list[Any] = await self._fleet.gather(request, own)
        return json_response(
            sorted(rows, key=lambda row: row["pipeline"] if type(row) is dict else row.pipeline)
        )
