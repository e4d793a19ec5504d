"""From history to a contracts file. The history is spooled to disk once, and then read in passes."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from math import sqrt
from typing import IO
from zoneinfo import ZoneInfo

from tracker.core.views import Sli, slis_of
from tracker.formats.contracts import parse_contracts
from tracker.model.alerts import Alert
from tracker.model.contracts import DEFAULT_WINDOW_MS, Calendar, Contract, ContractSet, Partitions
from tracker.model.errors import UserError
from tracker.model.events import Event, Landing, Lineage, Observation, Run
from tracker.model.limits import MAX_PIPELINES
from tracker.model.times import NEVER, format_duration, format_time
from tracker.replay.driver import replayed
from tracker.replay.ordering import Sorted, in_time_order
from tracker.replay.suggest.drafts import Draft, can_be_named, contracts_text, counted
from tracker.replay.suggest.limits import Limits
from tracker.replay.suggest.rhythm import FEWEST_DAYS, FEWEST_UPDATES, Rhythm

_TARGETS = ("99.9", "99.5", "99", "98", "97", "95", "90")
# With fewer on time, the schedule was misread.
_LEAST_ON_TIME = 0.75
_REFUSALS_SHOWN = 5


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
        _set_limits(spool, drafts, timezone)
        # A target rests on what the other promises achieve, and in turn decides what pages.
        _replay(spool, drafts, timezone, skip_refused)
        for draft in drafts.values():
            _set_targets(draft)
        refused = _replay(spool, drafts, timezone, skip_refused)
    for reason, times in refused.most_common(_REFUSALS_SHOWN):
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


def _set_limits(spool: _Spool, drafts: Mapping[str, Draft], timezone: str) -> None:
    found: dict[str, Limits] = {}
    for name, draft in drafts.items():
        rhythm = draft.rhythm
        if not rhythm.is_long_enough:
            draft.notes.append(
                f"The history is too short: {counted(rhythm.updates.count, 'update')} in"
                f" {format_duration(rhythm.updates.span_ms)}. It takes at least {FEWEST_UPDATES},"
                f" over at least {FEWEST_DAYS} days."
            )
        elif not can_be_named(name):
            draft.notes.append("A contract cannot have this as its exact name.")
        else:
            draft.every = rhythm.partition_period()
            draft.days = (rhythm.starts if draft.every else rhythm.updates).working_days()
            calendar = Calendar(days=frozenset(draft.days)) if draft.days else None
            promise = Partitions(every=draft.every) if draft.every else None
            found[name] = Limits(
                Contract(name=name, timezone=timezone, calendar=calendar, partitions=promise)
            )
    for event, at in spool.events():
        if limits := found.get(event.pipeline):
            limits.add(event, at)
    for name, limits in found.items():
        draft, deadline = drafts[name], limits.deadline_ms()
        draft.threshold_ms, draft.row_band = limits.threshold_ms(), limits.row_band()
        draft.deadline_ms = deadline or 0
        if draft.threshold_ms is None:
            draft.notes.append(f"No threshold: max_event_time rose on fewer than {FEWEST_DAYS} days.")
        if deadline is None and draft.rhythm.starts.count:
            draft.every = None
            draft.notes.append("No partitions: too few keep to one schedule in this time zone.")


def _replay(spool: _Spool, drafts: Mapping[str, Draft], timezone: str, skip_refused: bool) -> Counter[str]:
    """Of the text itself, so the figures are those of the file that the user gets. Gives the refusals."""
    promising = [draft for draft in drafts.values() if draft.promises]
    if not promising:
        reasons = "".join(f" {each.name!r}: {' '.join(each.notes)}" for each in list(drafts.values())[:3])
        raise UserError(f"this history supports no contract.{reasons}")
    for draft in promising:
        draft.alerts.clear()
        draft.pages.clear()

    def count(alerts: list[Alert]) -> None:
        for alert in alerts:
            if alert.state == "firing" and alert.held_by is None and alert.pipeline in drafts:
                drafts[alert.pipeline].alerts[alert.type] += 1
                drafts[alert.pipeline].pages[alert.type] += alert.page

    contracts = parse_contracts(contracts_text(promising, timezone))
    batches = (piece.events for piece in spool.pieces())
    refused: Counter[str] = Counter()
    on_refusal = (lambda reason: refused.update([reason])) if skip_refused else None
    with replayed(batches, contracts, on_alerts=count, on_refusal=on_refusal) as engine:
        for draft in promising:
            draft.slis = slis_of(engine.pipelines[draft.name], engine.clock.now, overall=True)
    return refused


def _set_targets(draft: Draft) -> None:
    rhythm, slis = draft.rhythm, draft.slis
    if slis and rhythm.runs.count >= FEWEST_UPDATES:
        draft.availability = _supported_target(slis["availability"], rhythm.runs.usual_gap_ms)
    if not draft.every:
        return
    if slis["freshness"].good < _LEAST_ON_TIME * slis["freshness"].total:
        draft.every = None
        draft.notes.append("No partitions: too many are missing or late for any one schedule.")
        return
    draft.target = _supported_target(slis["combined"], rhythm.starts.usual_gap_ms)
    if draft.target is None:
        draft.notes.append(f"No target: the partitions are too few, or too often bad, for {_TARGETS[-1]}%.")


def _supported_target(sli: Sli, gap_ms: int) -> str | None:
    """The highest that leaves room for bad luck, and whose window can afford one failure."""
    bad = sli.total - sli.good
    for target in _TARGETS:
        allowed = 1 - Fraction(target) / 100
        if bad + 2 * sqrt(bad) + 2 <= allowed * sli.total and allowed * DEFAULT_WINDOW_MS >= gap_ms:
            return target
    return None
