"""Which upstream breach, if any, explains a pipeline's own.

An upstream may belong to another worker. Every worker reads every event, so each keeps a copy of the marks
of all pipelines that are upstream of anything, and can tell without asking whether one of them is stale.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from tracker.core import keys
from tracker.core.pipeline import Pipeline
from tracker.core.shared import SharedMap
from tracker.core.snoozes import Snoozes
from tracker.core.state import Marks
from tracker.core.terms import Terms
from tracker.core.timeline import Archive
from tracker.core.watermark import (
    landing_row,
    note_landing,
    note_observation,
    note_run,
    run_row,
    watermark_of,
)
from tracker.model.contracts import ContractSet
from tracker.model.events import Landing, Lineage, Observation, Run
from tracker.model.limits import MAX_PIPELINES


class Edges(Struct, array_like=True):
    declared_ms: int
    upstream: tuple[str, ...]


class Upstream(Struct, array_like=True):
    watched_ms: int
    marks: Marks = field(default_factory=Marks)
    retired_ms: int = 0


def reachable(start: str, neighbours: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Nearest first, and without the start."""
    seen, queue = {start}, [start]
    for name in queue:
        for other in neighbours(name):
            if other not in seen:
                seen.add(other)
                queue.append(other)
                yield other


class Graph:
    def __init__(
        self,
        archives: Sequence[Archive],
        settled: Callable[[str], Pipeline | None],
        terms_of: Callable[[str], Terms],
        snoozes: Snoozes,
    ) -> None:
        self.edges = SharedMap(keys.EDGES, Edges, archives)
        self.copies = SharedMap(keys.UPSTREAM, Upstream, archives)
        self._settled = settled
        self._terms_of = terms_of
        self._snoozes = snoozes
        self._contracts = ContractSet()
        self._readers: defaultdict[str, set[str]] = defaultdict(set)

    def set_contracts(self, contracts: ContractSet, now: int) -> None:
        self._contracts = contracts
        self._readers.clear()
        named = [name for name, contract in contracts.named.items() if contract.upstream]
        for name in (*named, *map(contracts.canonical, self.edges)):
            self.link(name, now)
        wanted = {contracts.canonical(each) for contract in contracts.contracts for each in contract.upstream}
        for name in wanted:
            self._watch(name, now)
        # A copy that misses events could hold a page that nobody else sends, so unused ones go at once.
        for name in [each for each in self.copies if each not in wanted and each not in self._readers]:
            del self.copies[name]

    def link(self, name: str, now: int) -> None:
        for upstream in self.upstream_of(name):
            self._readers[upstream].add(name)
            self._watch(upstream, now)

    def declare(self, lineage: Lineage, now: int) -> None:
        name = self._contracts.canonical(lineage.pipeline)
        known = self.edges.data.get(name)
        if known is None and len(self.edges) >= MAX_PIPELINES:
            return
        if known and (known.upstream == lineage.upstream or known.declared_ms > lineage.declared_ms):
            return
        for upstream in self.upstream_of(name):
            self._readers[upstream].discard(name)
        self.edges[name] = Edges(lineage.declared_ms, lineage.upstream)
        self.link(name, now)

    def upstream_of(self, name: str) -> list[str]:
        learned = self.edges.data.get(name)
        names = (*self._terms_of(name).contract.upstream, *(learned.upstream if learned else ()))
        return [each for each in dict.fromkeys(map(self._contracts.canonical, names)) if each != name]

    def downstream_of(self, name: str) -> list[str]:
        return sorted(self._readers.get(name, ()))

    def affected_by(self, name: str) -> list[str]:
        return list(reachable(name, self.downstream_of))

    def consumers_of(self, names: Iterable[str]) -> list[str]:
        found = (each.name for name in names for each in self._terms_of(name).contract.downstream)
        return list(dict.fromkeys(found))

    def is_upstream(self, reported_name: str) -> bool:
        return self._contracts.aliases.get(reported_name, reported_name) in self.copies.data

    def note(self, event: Run | Landing | Observation, now: int) -> str | None:
        """Update the copy that this event concerns. Gives its name if it was stale until now."""
        name = self._contracts.aliases.get(event.pipeline, event.pipeline)
        copy = self.copies.data.get(name)
        if copy is None:
            return None
        was_stale = self._is_stale(name, now)
        self.copies.changed.add(name)
        if isinstance(event, Run):
            note_run(copy.marks, run_row(event))
        elif isinstance(event, Landing):
            note_landing(copy.marks, landing_row(event, self._terms_of(name)))
        else:
            note_observation(copy.marks, event)
        return name if was_stale else None

    def retire(self, name: str, at_ms: int) -> None:
        if name in self.copies:
            self.copies[name] = replace(self.copies[name], retired_ms=at_ms)

    def root_cause(self, name: str, now: int) -> str | None:
        """The furthest stale upstream that pages for itself."""
        root = None
        while above := self._paging_upstream(root or name, now):
            root = above
        return root

    def has_stale_upstream(self, name: str, now: int) -> bool:
        return any(self._is_stale(each, now) for each in self.upstream_of(name))

    def _paging_upstream(self, name: str, now: int) -> str | None:
        def stale_upstream(of: str) -> list[str]:
            return [each for each in self.upstream_of(of) if self._is_stale(each, now)]

        for candidate in reachable(name, stale_upstream):
            # Members of a cycle would hold each other's pages, so none of them holds another's.
            if self._pages(candidate, now) and name not in reachable(candidate, stale_upstream):
                return candidate
        return None

    def _watch(self, name: str, now: int) -> None:
        if name not in self.copies and len(self.copies) < MAX_PIPELINES:
            local = self._settled(name)
            self.copies[name] = Upstream(now, replace(local.state.marks) if local else Marks())

    def _is_stale(self, name: str, now: int) -> bool:
        """Whether it is in breach by its highest watermark, so that a mere regression explains nothing."""
        local = self._settled(name)
        known = local.state if local else self.copies.data.get(name)
        if known is None:
            return False
        terms = self._terms_of(name)
        watermark = watermark_of(known.marks, terms)
        if known.retired_ms > watermark.set_ms or not (
            watermark.ms or local or name in self._contracts.named
        ):
            return False
        if local and "breach" in local.state.episodes:
            return not terms.within_limit(watermark.highest_ms or known.watched_ms, now)
        return terms.too_old(watermark.highest_ms or known.watched_ms, not_before=watermark.set_ms)[1] <= now

    def _pages(self, name: str, now: int) -> bool:
        terms = self._terms_of(name)
        if terms.contract.severity.get("breach", "page") != "page":
            return False
        return not self._snoozes.quiet_until(name, terms, now)
