"""From history to a contracts file. The history is spooled to disk once, and then read in passes."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from math import sqrt
from typing import IO
from zoneinfo import ZoneInfo

from tracker.core.views import Sli, slis_of
from tracker.formats.contracts import parse_contracts
from tracker.model.alerts import Alert
from tracker.model.contracts import DEFAULT_WINDOW_MS, Calendar, Contract, ContractSet, Partitions, RowBand
from tracker.model.errors import UserError
from tracker.model.events import Event, Landing, Lineage, Observation, Run
from tracker.model.limits import MAX_PIPELINES
from tracker.model.times import NEVER, WEEK, format_duration, format_time
from tracker.replay.driver import replayed
from tracker.replay.ordering import Sorted, in_time_order
from tracker.replay.suggest.drafts import Draft, can_be_named, contracts_text, counted
from tracker.replay.suggest.limits import Limits
from tracker.replay.suggest.rhythm import FEWEST_DAYS, FEWEST_UPDATES, Rhythm

_TARGETS = ("99.9", "99.5", "99", "98", "97", "95", "90")
# With fewer on time, the schedule was misread.
_LEAST_ON_TIME = 0.75
_EXAMPLES_SHOWN = 5


class _Spool:
    def __init__(self, pieces: Iterable[Sorted], file: IO[bytes]) -> None:
        self._file, self._count = file, 0
        self.first_ms = self.last_ms = 0
        for piece in pieces:
            pickle.dump(piece, file)
            self._count += 1
            self.first_ms, self.last_ms = self.first_ms or piece.times[0], piece.times[-1]

    def pieces(self) -> Iterator[Sorted]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def events(self) -> Iterator[tuple[Run | Landing | Observation, int]]:
        for piece in self.pieces():
            for event, at in zip(*piece, strict=True):
                if not (isinstance(event, Lineage) or getattr(event, "check", "") == "tracer"):
                    yield event, at


def reading_contracts(timezone: str) -> ContractSet:
    """For the readers, which take the zone of a time without an offset from its pipeline's contract."""
    return ContractSet([Contract(name="*", timezone=timezone)])


def suggest_contracts(
    batches: Iterable[list[Event]],
    timezone: str = "UTC",
    *,
    since_ms: int | None = None,
    until_ms: int | None = None,
    skip_refused: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> str:
    """The text of a contracts file, with what each promise would have caused beside it."""
    with tempfile.TemporaryFile() as file:
        spool = _Spool(in_time_order(batches, since_ms or 0, until_ms or NEVER), file)
        if not spool.last_ms:
            raise UserError("there are no events in this time range")
        drafts = _find_rhythms(spool, ZoneInfo(timezone))
        usable = [draft for draft in drafts.values() if _outline(draft, spool.last_ms)]
        _set_limits(spool, usable, timezone)
        astray = [draft for draft in usable if draft.rhythm.starts.count and draft.deadline_ms is None]
        _drop_partitions(spool, astray, timezone, "too few keep to one schedule in this time zone")
        # A target rests on what the other promises achieve, and in turn decides what pages.
        _replay(spool, usable, timezone, skip_refused)
        late = list(filter(_is_mostly_late, usable))
        _drop_partitions(spool, late, timezone, "too many are missing or late for any one schedule")
        for draft in usable:
            _set_targets(draft)
            _explain(draft)
        if not any(draft.promises for draft in usable):
            shown = list(drafts.values())[:_EXAMPLES_SHOWN]
            reasons = "".join(f"\n  {draft.name!r}: {' '.join(draft.notes)}" for draft in shown)
            raise UserError(f"this history supports no contract.{reasons}")
        refused = _replay(spool, usable, timezone, skip_refused)
    for reason, times in refused.most_common(_EXAMPLES_SHOWN):
        note(f"skipped {counted(times, 'event')} of {reason}")
    if left_out := sum(not draft.promises for draft in drafts.values()):
        note(f"no contract for {counted(left_out, 'pipeline')}; the file's comments say why")
    return (
        f"# Suggested from the history of {format_time(spool.first_ms)} to {format_time(spool.last_ms)}.\n"
        "# Pages and tickets are from a replay of that same history, so expect more in future.\n"
    ) + contracts_text(list(drafts.values()), timezone)


def _find_rhythms(spool: _Spool, zone: ZoneInfo) -> dict[str, Draft]:
    drafts: dict[str, Draft] = {}
    for event, at in spool.events():
        if event.pipeline not in drafts:
            if len(drafts) >= MAX_PIPELINES:
                raise UserError(f"the history has more pipelines than the limit of {MAX_PIPELINES}")
            drafts[event.pipeline] = Draft(event.pipeline, Rhythm(zone))
        drafts[event.pipeline].rhythm.add(event, at)
    return dict(sorted(drafts.items()))


def _outline(draft: Draft, end_ms: int) -> bool:
    """Sets the schedule and the calendar. False if the pipeline can have no contract."""
    rhythm, updates = draft.rhythm, draft.rhythm.updates
    if not rhythm.is_long_enough:
        draft.notes.append(
            f"The history is too short: {counted(updates.count, 'update')} in"
            f" {format_duration(updates.span_ms)}. It takes at least {FEWEST_UPDATES},"
            f" over at least {FEWEST_DAYS} days."
        )
        return False
    if not can_be_named(draft.name):
        draft.notes.append("A contract cannot have this as its exact name.")
        return False
    draft.every = rhythm.partition_period()
    draft.days = (rhythm.starts if draft.every else updates).working_days()
    if end_ms - updates.last_ms > max(WEEK, 3 * updates.usual_gap_ms):
        draft.notes.append(f"Its last update was at {format_time(updates.last_ms)}. Is it retired?")
    return True


def _set_limits(spool: _Spool, drafts: list[Draft], timezone: str) -> None:
    if not drafts:
        return
    found = {
        draft.name: Limits(
            Contract(
                name=draft.name,
                timezone=timezone,
                calendar=Calendar(days=frozenset(draft.days)) if draft.days else None,
                partitions=Partitions(every=draft.every) if draft.every else None,
                row_band=RowBand(allow_empty=draft.rhythm.is_often_empty),
            )
        )
        for draft in drafts
    }
    for event, at in spool.events():
        if limits := found.get(event.pipeline):
            limits.add(event, at)
    for draft in drafts:
        limits = found[draft.name]
        draft.threshold_ms, draft.row_band = limits.threshold_ms(), limits.row_band()
        draft.deadline_ms = limits.deadline_ms()


def _drop_partitions(spool: _Spool, drafts: list[Draft], timezone: str, reason: str) -> None:
    """Without a schedule a landing sets another watermark, so the threshold is found again."""
    for draft in drafts:
        draft.every, draft.days = None, draft.rhythm.updates.working_days()
        draft.notes.append(f"No partitions: {reason}.")
    _set_limits(spool, drafts, timezone)


def _is_mostly_late(draft: Draft) -> bool:
    on_time = draft.slis.get("freshness")
    return on_time is not None and on_time.good < _LEAST_ON_TIME * on_time.total


def _explain(draft: Draft) -> None:
    rhythm = draft.rhythm
    if draft.threshold_ms is None:
        draft.notes.append(
            f"No threshold: it takes an event time that rises on {FEWEST_DAYS} days, and is not years old."
        )
    if draft.row_band and rhythm.runs.count and rhythm.landings.count:
        draft.notes.append("The row band holds for runs and landings alike, so it spans both.")
    if draft.every and draft.target is None:
        draft.notes.append(f"No target: the partitions are too few, or too often bad, for {_TARGETS[-1]}%.")


def _replay(spool: _Spool, drafts: list[Draft], timezone: str, skip_refused: bool) -> Counter[str]:
    """Of the text itself, so the figures are those of the file that the user gets. Gives the refusals."""
    promising = {draft.name: draft for draft in drafts if draft.promises}
    if not promising:
        return Counter()
    for draft in promising.values():
        draft.alerts.clear()
        draft.pages.clear()

    def count(alerts: list[Alert]) -> None:
        for alert in alerts:
            draft = promising.get(alert.pipeline)
            # Before its first event, a pipeline would have had no contract to breach.
            if draft is None or (alert.cause == "no_data" and alert.at_ms < draft.rhythm.first_ms):
                continue
            if alert.state == "firing" and alert.held_by is None:
                draft.alerts[alert.type] += 1
                draft.pages[alert.type] += alert.page

    contracts = parse_contracts(contracts_text(list(promising.values()), timezone))
    batches = (piece.events for piece in spool.pieces())
    refused: Counter[str] = Counter()
    on_refusal = (lambda reason: refused.update([reason])) if skip_refused else None
    with replayed(batches, contracts, on_alerts=count, on_refusal=on_refusal) as engine:
        for draft in promising.values():
            draft.slis = slis_of(engine.pipelines[draft.name], engine.clock.now, overall=True)
    return refused


def _set_targets(draft: Draft) -> None:
    rhythm, slis = draft.rhythm, draft.slis
    if slis and rhythm.runs.count >= FEWEST_UPDATES:
        draft.availability = _supported_target(slis["availability"], rhythm.runs.usual_gap_ms)
    if draft.every:
        draft.target = _supported_target(slis["combined"], rhythm.starts.usual_gap_ms)


def _supported_target(sli: Sli, gap_ms: int) -> str | None:
    """The highest that leaves room for bad luck, and whose window can afford one failure."""
    bad = sli.total - sli.good
    for target in _TARGETS:
        allowed = 1 - Fraction(target) / 100
        if bad + 2 * sqrt(bad) + 2 <= allowed * sli.total and allowed * DEFAULT_WINDOW_MS >= gap_ms:
            return target
    return None
