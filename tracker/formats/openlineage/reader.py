"""Merges the events of each OpenLineage run, and reports one of our runs for each dataset that it wrote.

A run's facts are spread over its events: the schedule on START, a count on RUNNING, perhaps no outputs at
all on FAIL. They are merged so that repeats change nothing: the highest count and the highest watermark
stand. An ended run is remembered, so a second COMPLETE gives the first one's run again, unless it has news.
"""

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tracker.formats.instants import read_time
from tracker.formats.native import UNREADABLE, Decoded, checked_count, reason_for
from tracker.formats.openlineage.memory import Facts, Output, RunMemory
from tracker.formats.openlineage.wire import Dataset, LineageEvent, RunFacets, parse
from tracker.model.contracts import ContractSet
from tracker.model.events import Event, Lineage, Observation, Run
from tracker.model.limits import MAX_NAME_LENGTH
from tracker.model.times import MINUTE

MAX_DATASETS = 1_000
_ENDINGS = ("COMPLETE", "FAIL", "ABORT")
_ORDER_AT_ONE_INSTANT = {"START": 0, **dict.fromkeys(_ENDINGS, 2)}
# Later than this after its end, an event is no repeat: the run id is being used again.
_REPEATS_WITHIN_MS = MINUTE
_WRITES_NOTHING = ("ALTER", "RENAME", "TRUNCATE")


class _Timed(NamedTuple):
    at_ms: int
    rank: int
    position: int
    event: LineageEvent


class LineageReader:
    """`pending` holds what is known of recent runs. Nobody else may change it while the reader is in use."""

    def __init__(self, pending: MutableMapping[str, bytes], contracts: ContractSet) -> None:
        self._memory = RunMemory(pending)
        self._contracts = contracts

    def decode(self, values: Sequence[bytes]) -> Decoded:
        """A record gives any number of events. A refused one changes nothing."""
        timed, refused = [], []
        for position, value in enumerate(values):
            try:
                timed.append(_timed(value, position))
            except UNREADABLE as error:
                refused.append((position, f"not an OpenLineage event: {reason_for(error)}"))
        events: list[Event] = []
        # Exports often list the newest event first.
        for at_ms, _, position, event in sorted(timed):
            try:
                events += self._read(event, at_ms)
            except UNREADABLE as error:
                refused.append((position, reason_for(error)))
        return Decoded(events, sorted(refused))

    def _read(self, event: LineageEvent, at_ms: int) -> list[Event]:
        if event.run is None:
            declared = Facts(at_ms)
            self._merge(declared, event)
            return [edge for name in declared.outputs for edge in _lineage(name, declared, at_ms)]
        run_id = str(event.run.run_id)
        if not 0 < len(run_id) <= MAX_NAME_LENGTH:
            raise ValueError(f"runId must have 1 to {MAX_NAME_LENGTH} characters")
        facts = self._memory.get(event.key) or Facts(at_ms)
        if at_ms <= facts.after_ms:
            return []
        grace = 0 if event.kind == "START" else _REPEATS_WITHIN_MS
        if facts.ended_at and at_ms > max(facts.ended_ms + grace, facts.seen_ms):
            facts = Facts(at_ms, after_ms=facts.seen_ms)
        facts.seen_ms = max(facts.seen_ms, at_ms)
        before = {run.pipeline: run for run in self._runs(run_id, facts)}
        self._merge(facts, event)
        if event.kind in _ENDINGS:
            # Spark may follow a FAIL with a COMPLETE.
            facts.failed |= event.kind != "COMPLETE"
            if facts.ended_at is None:
                facts.ended_at, facts.ended_ms = event.event_time, at_ms
        if facts.ended_at:
            events = self._report(run_id, facts, event, before)
        else:
            events = list(self._progress(facts, event)) if event.is_streaming else []
        self._memory.put(event.key, facts)
        return events

    def _merge(self, facts: Facts, event: LineageEvent) -> None:
        if event.run and event.run.facets:
            _merge_run_facets(facts, event.run.facets)
        if event.inputs:
            names = {*facts.inputs, *map(self._name, event.inputs)}
            facts.inputs = sorted(name for name in names if len(name) <= MAX_NAME_LENGTH)[:MAX_DATASETS]
        for dataset in event.outputs or ():
            name = self._name(dataset)
            if not dataset.name or len(name) > MAX_NAME_LENGTH:
                raise ValueError(f"an output needs a name, of at most {MAX_NAME_LENGTH} characters in all")
            self._merge_output(facts.outputs.setdefault(name, Output()), name, dataset)
        if len(facts.outputs) > MAX_DATASETS:
            raise ValueError(f"the run has {len(facts.outputs)} outputs; the limit is {MAX_DATASETS}")

    def _merge_output(self, output: Output, name: str, dataset: Dataset) -> None:
        for facets in dataset.all_facets:
            if statistics := facets.output_statistics or facets.stats:
                output.rows = _highest(output.rows, checked_count(statistics.row_count, "rowCount"))
            if facets.watermark:
                output.backfill |= facets.watermark.backfill is True
                if text := facets.watermark.max_event_time:
                    output.watermark_ms = _highest(
                        output.watermark_ms, self._time(text, name, "maxEventTime")
                    )
            if facets.data_quality_metrics:
                updated = self._time_if_any(facets.data_quality_metrics.last_updated, name)
                output.last_updated_ms = _highest(output.last_updated_ms, updated)
            if facets.lifecycle_state_change and not output.completed_at:
                output.lifecycle = (facets.lifecycle_state_change.lifecycle_state_change or "")[:16]

    def _name(self, dataset: Dataset) -> str:
        """Spark names a table by its path, so a symlink is used where a contract names that instead."""
        names = [dataset.full_name]
        if dataset.facets and dataset.facets.symlinks:
            names += [link.full_name for link in dataset.facets.symlinks.identifiers or ()]
        contracts = self._contracts
        return next((name for name in names if contracts.canonical(name) in contracts.named), names[0])

    def _report(self, run_id: str, facts: Facts, event: LineageEvent, before: dict[str, Run]) -> list[Event]:
        is_ending = event.kind in _ENDINGS
        for output in facts.outputs.values():
            output.completed_at = output.completed_at or facts.ended_at
        events: list[Event] = []
        for run in self._runs(run_id, facts):
            name, earlier = run.pipeline, before.get(run.pipeline)
            has_news = earlier and run != earlier and run.status == earlier.status == "success"
            # Under the earlier time the news would lose to its twin, as the worse of two always wins.
            if is_ending and has_news and (at_ms := self._time(event.event_time, name)) > run.completed_ms:
                facts.outputs[name].completed_at = event.event_time
                run = replace(run, completed_ms=at_ms, max_event_time_ms=self._watermark(name, facts, at_ms))
            if is_ending or run != earlier:
                events += [run, *_lineage(name, facts, run.completed_ms)]
        return events

    def _runs(self, run_id: str, facts: Facts) -> Iterator[Run]:
        for name, output in facts.outputs.items():
            has_data = output.rows or output.watermark_ms
            is_upkeep = output.lifecycle == "DROP" or (output.lifecycle in _WRITES_NOTHING and not has_data)
            if output.completed_at and not is_upkeep:
                at_ms = self._time(output.completed_at, name)
                watermark = None if facts.failed else self._watermark(name, facts, at_ms)
                status: Literal["success", "failed"] = "failed" if facts.failed else "success"
                yield Run(
                    name, run_id, at_ms, status, watermark, output.rows, facts.backfill or output.backfill
                )

    def _progress(self, facts: Facts, event: LineageEvent) -> Iterator[Event]:
        """A streaming job never completes, so what it reports on the way counts as observed."""
        for name in facts.outputs:
            at_ms = self._time(event.event_time, name)
            yield from _lineage(name, facts, at_ms)
            contract = self._contracts.find(name)
            # A probe's observations must stay the only ones. An older event would take a newer one's facts.
            if event.kind != "RUNNING" or (contract and contract.probe):
                continue
            if facts.seen_ms == _utc_time(event.event_time, "eventTime"):
                watermark = self._watermark(name, replace(facts, schedule_end=None), at_ms)
                if watermark is not None:
                    yield Observation(name, at_ms, watermark)

    def _watermark(self, name: str, facts: Facts, completed_ms: int) -> int | None:
        output = facts.outputs[name]
        stated = output.watermark_ms or self._time_if_any(facts.watermark, name) or output.last_updated_ms
        if stated:
            return stated
        contract = self._contracts.find(name)
        measure = contract.freshness.measure if contract else "data"
        if measure == "completion":
            return completed_ms
        scheduled = self._time_if_any(facts.schedule_end, name)
        if scheduled and measure == "schedule":
            return min(scheduled, completed_ms)
        # The schedule advances whether or not anything is written, so only rows can vouch for it.
        return scheduled if scheduled and output.rows and scheduled <= completed_ms else None

    def _time(self, text: str, name: str, field: str = "eventTime") -> int:
        return read_time(text, field, name, self._contracts.zone_of)

    def _time_if_any(self, text: str | None, name: str) -> int | None:
        """An odd value in somebody else's facet is no reason to lose the run."""
        with suppress(ValueError):
            return self._time(text, name) if text else None
        return None


def in_time_order(values: Sequence[bytes]) -> list[bytes]:
    """Valid events, put in the order that `decode` would read them in as one batch."""
    return sorted(values, key=lambda value: _timed(value, 0)[:2])


def _timed(value: bytes, position: int) -> _Timed:
    event = parse(value)
    at_ms = _utc_time(event.event_time, "eventTime")
    return _Timed(at_ms, _ORDER_AT_ONE_INSTANT.get(event.kind, 1), position, event)


def _merge_run_facets(facts: Facts, facets: RunFacets) -> None:
    airflow = facets.airflow or facets.airflow_dag_run
    schedule_end = facets.nominal_time.nominal_end_time if facets.nominal_time else None
    if airflow and airflow.dag_run:
        schedule_end = airflow.dag_run.data_interval_end or schedule_end
        facts.backfill |= "backfill" in (airflow.dag_run.run_type or "").lower()
    facts.schedule_end = facts.schedule_end or (schedule_end and schedule_end[:64])
    if facets.watermark:
        facts.backfill |= facets.watermark.backfill is True
        if text := facets.watermark.max_event_time:
            candidates = filter(None, (text, facts.watermark))
            facts.watermark = max(candidates, key=lambda each: _utc_time(each, "maxEventTime"))


def _lineage(name: str, facts: Facts, at_ms: int) -> list[Lineage]:
    upstream = tuple(each for each in facts.inputs if each != name)
    return [Lineage(name, upstream, at_ms)] if upstream else []


def _utc_time(text: str, field: str) -> int:
    """For putting times in order, which any one timezone does."""
    return read_time(text, field, "", lambda _: UTC)


def _highest(known: int | None, new: int | None) -> int | None:
    return new if known is None else known if new is None else max(known, new)
