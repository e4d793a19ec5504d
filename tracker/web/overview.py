"""One worker's share of the fleet page. Every pipeline is counted, and only those shown are examined."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Literal

from msgspec import Struct

from tracker.core.engine import Engine
from tracker.core.pipeline import Pipeline
from tracker.core.views import Status, status_of, watched
from tracker.live.session import Session, wall_ms
from tracker.live.shell import Shell, UnavailableError
from tracker.model.commands import Snooze
from tracker.model.contracts import compile_pattern
from tracker.web.slices import in_slices

Group = Literal["breach", "alerting", "no_data", "ok", "no_contract"]
Rank = tuple[int, int, str]

_MOST_NAMED = 3


class Filters(Struct):
    search: str
    group: str
    owner: str
    limit: int


class Row(Struct):
    rank: Rank
    group: Group
    status: Status
    limit_ms: int | None
    # The types of its open alerts, other than a breach.
    alerts: list[str]
    upstream: str | None
    affected: list[str]
    more_affected: bool
    snoozed: bool


class Overview(Struct):
    # Of the pipelines that pass the search and the owner filter.
    counts: dict[Group, int]
    # Of the whole fleet, whatever the filters.
    total: int
    breaching: int
    owners: list[str]
    rows: list[Row]
    troubles: list[str]
    snoozes: list[Snooze]


def group_of(pipeline: Pipeline) -> Group:
    episodes = pipeline.state.episodes
    if "breach" in episodes:
        return "breach"
    if not pipeline.terms.promised:
        return "no_contract"
    return "alerting" if episodes else "ok" if pipeline.watermark.ms else "no_data"


def troubles_of(shell: Shell, engine: Engine) -> list[str]:
    """What is wrong with the tracker or its inputs, and so casts doubt on all that it shows."""
    readiness = shell.readiness()
    found = [e.summary for each in engine.roster.internal.values() for e in each.state.episodes.values()]
    if not readiness.ready:
        found.insert(0, f"The tracker is not up to date ({readiness.reason}). Ages may be overstated.")
    elif engine.clock.in_backlog:
        found.insert(0, "The tracker is catching up after an outage, and holds its alerts meanwhile.")
    if shell.contracts.error:
        found.append("The contract files have an error, so the last good ones apply. The log names it.")
    return found


async def overview_of(shell: Shell, session: Session, filters: Filters) -> Overview:
    engine, matches = session.engine, _matcher(filters.search)
    everything, breaching = watched(engine.pipelines), 0
    counts, owners, wanted = Counter[Group](), set[str](), list[tuple[Rank, Pipeline]]()
    async for some in in_slices(everything):
        for pipeline in some:
            group, owner = group_of(pipeline), pipeline.terms.contract.owner or ""
            breaching += group == "breach"
            owners.add(owner)
            if filters.owner in ("", owner) and (not matches or matches(pipeline.name) or matches(owner)):
                counts[group] += 1
                if filters.group in ("", group):
                    wanted.append((_rank(pipeline, group), pipeline))
    shown = heapq.nsmallest(filters.limit, wanted, key=itemgetter(0))
    rows: list[Row] = []
    async for ranked in in_slices(shown):
        # A rebalance may have closed this session's stores during a pause.
        if shell.session is not session:
            raise UnavailableError("this worker is recovering its state")
        rows += (_row(pipeline, engine, rank) for rank, pipeline in ranked)
    troubles, snoozes = troubles_of(shell, engine), engine.snoozes.active(wall_ms())
    return Overview(counts, len(everything), breaching, list(owners - {""}), rows, troubles, snoozes)


def merge(parts: Sequence[Overview], limit: int) -> Overview:
    return Overview(
        sum((Counter(part.counts) for part in parts), Counter()),
        sum(part.total for part in parts),
        sum(part.breaching for part in parts),
        sorted({owner for part in parts for owner in part.owners}),
        sorted((row for part in parts for row in part.rows), key=attrgetter("rank"))[:limit],
        list(dict.fromkeys(trouble for part in parts for trouble in part.troubles)),
        list({snooze.id: snooze for part in parts for snooze in part.snoozes}.values()),
    )


def _matcher(search: str) -> Callable[[str], object] | None:
    if not search:
        return None
    match = compile_pattern(f"*{search.casefold()}*").match
    return lambda text: match(text.casefold())


def _rank(pipeline: Pipeline, group: Group) -> Rank:
    """Root causes come before the breaches that they explain. Healthy rows go by name, so they stay put."""
    episodes = pipeline.state.episodes
    if group == "breach":
        return int(episodes["breach"].held_by is not None), pipeline.watermark.ms, pipeline.name
    if group == "alerting":
        return 2, int(all(each.severity != "page" for each in episodes.values())), pipeline.name
    return {"no_data": 3, "ok": 4, "no_contract": 5}[group], 0, pipeline.name


def _row(pipeline: Pipeline, engine: Engine, rank: Rank) -> Row:
    now, episodes = wall_ms(), pipeline.state.episodes
    status, details = status_of(pipeline, now), episodes["breach"].details if "breach" in episodes else {}
    affected = [*details.get("affected_pipelines", ()), *details.get("affected_consumers", ())]
    return Row(
        rank,
        group_of(pipeline),
        status,
        pipeline.terms.threshold_ms,
        sorted({each.type for each in episodes.values()} - {"breach"}),
        details.get("upstream") if status.cause == "upstream" else None,
        affected[:_MOST_NAMED],
        len(affected) > _MOST_NAMED,
        engine.snoozes.quiet_until(pipeline.name, pipeline.terms, now) > 0,
    )
