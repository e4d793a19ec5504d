"""One pipeline in memory: its stored state, its terms, and the way to its history."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import astuple, replace

from tracker.core import keys
from tracker.core.ledger import Ledger
from tracker.core.runlog import RunLog
from tracker.core.state import (
    BAD,
    WROTE,
    LandingRow,
    ListTally,
    Marks,
    Probing,
    Progress,
    RestoreRow,
    StaleSpan,
    State,
    Verdict,
)
from tracker.core.terms import Terms
from tracker.core.timeline import Archive, Records, Timeline, encode
from tracker.core.watermark import Watermark, note_landing, note_run, watermark_of
from tracker.model.times import NEVER

if TYPE_CHECKING:
    from tracker.core.streaks import Streak

_USUAL_INTERVAL_SAMPLES = 32

AnyTimeline = TypeVar("AnyTimeline", bound=Timeline[Any])


class Pipeline:
    # An attribute in a slot costs two cache misses fewer. The dict is for the cached properties.
    __slots__ = (
        "__dict__",
        "_opened",
        "archive",
        "changed",
        "due_by_rule",
        "due_ms",
        "episodes_due_ms",
        "erased",
        "internal",
        "key",
        "marks",
        "name",
        "recent_verdicts",
        "run_tally",
        "shard",
        "state",
        "stored_hash",
        "streak",
        "terms",
        "timed_mark_ms",
        "watchful",
    )

    def __init__(
        self, key: bytes, name: str, shard: int, state: State, terms: Terms, archive: Archive
    ) -> None:
        self.state = state
        self.marks = state.marks
        self.run_tally = state.runs
        # Events that are not in the state yet. Whoever reads or changes that has to `settle` first.
        self.streak: Streak | None = None
        # Whether every run calls for a review.
        self.watchful = True
        # The watermark for which its timer was set. Only a lower one can bring the deadline forward.
        self.timed_mark_ms = 0
        self.terms = terms
        self.key = key
        self.name = name
        self.shard = shard
        self.archive = archive
        self.due_ms = NEVER
        self.episodes_due_ms = 0
        self.due_by_rule: list[int] = []
        self.internal = key.startswith(keys.INTERNAL)
        self.erased = False
        # Since the last checkpoint.
        self.changed = False
        self.stored_hash = 0
        self.recent_verdicts: int | None = None
        self._opened: tuple[Timeline[Any], ...] = ()

    def settle(self) -> None:
        if self.streak is not None:
            self.streak.settle(self)

    @cached_property
    def runs(self) -> RunLog:
        return self._open(RunLog(self.state.runs, self._prefix(keys.RUNS), self.archive))

    @cached_property
    def landings(self) -> Timeline[LandingRow]:
        tail = self.state.landings = self.state.landings or []
        return self._open(Timeline(tail, LandingRow, self._prefix(keys.LANDINGS), self.archive))

    @cached_property
    def verdicts(self) -> Ledger[Verdict]:
        tally = self.state.verdicts = self.state.verdicts or ListTally()
        return self._open(Ledger(tally, tally.rows, Verdict, self._prefix(keys.VERDICTS), self.archive))

    @cached_property
    def spans(self) -> Ledger[StaleSpan]:
        tally = self.state.spans = self.state.spans or ListTally()
        return self._open(Ledger(tally, tally.rows, StaleSpan, self._prefix(keys.SPANS), self.archive))

    @cached_property
    def restores(self) -> Ledger[RestoreRow]:
        tally = self.state.restores = self.state.restores or ListTally()
        return self._open(Ledger(tally, tally.rows, RestoreRow, self._prefix(keys.RESTORES), self.archive))

    @cached_property
    def progress(self) -> Progress:
        self.state.progress = self.state.progress or Progress()
        return self.state.progress

    @cached_property
    def probing(self) -> Probing:
        self.state.probing = self.state.probing or Probing()
        return self.state.probing

    def ledgers(self) -> Iterator[Ledger[Any]]:
        """Those that were ever written to."""
        for name in ("runs", "verdicts", "spans", "restores"):
            tally = getattr(self.state, name)
            if tally is not None and tally.total:
                yield getattr(self, name)

    @property
    def watermark(self) -> Watermark:
        return watermark_of(self.state.marks, self.terms)

    @property
    def has_events(self) -> bool:
        state = self.state
        looked = state.probing and state.probing.looked_ms
        return bool(state.runs.total or state.landings or looked or any(astuple(state.marks)))

    @property
    def settled(self) -> Marks:
        self.state.settled = self.state.settled or Marks()
        return self.state.settled

    def recent(self, depth: int) -> int:
        """The newest verdicts as bits, for the burn-rate rule."""
        if self.recent_verdicts is None:
            newest = islice(self.verdicts.before(), depth)
            self.recent_verdicts = sum(1 << age for age, row in enumerate(newest) if row.code & BAD)
        return self.recent_verdicts

    def update_times(self, most: int) -> list[int]:
        """When it last wrote data, by runs or else by landings, oldest first."""
        newest = islice(self.runs.before(), 4 * most)
        times = [row.at_ms for row in newest if row.code == WROTE and not row.backfill]
        if len(times) < 2 and self.state.landings:
            times = [row.landed_ms for row in islice(self.landings.before(), most) if not row.backfill]
        return sorted(set(times))[-most:]

    def usual_interval_ms(self) -> int | None:
        gaps = sorted(b - a for a, b in pairwise(self.update_times(_USUAL_INTERVAL_SAMPLES)))
        return gaps[(len(gaps) - 1) // 2] if gaps else None

    def withdraw_mark(self, mark_ms: int) -> None:
        """A worse twin replaced the event with this event time: work the marks out again if they used it."""
        old = self.state.marks
        if not mark_ms or mark_ms not in astuple(old):
            return
        observed = {name: getattr(old, name) for name in ("observed_at", "observed", "observed_highest")}
        marks = self.marks = self.state.marks = replace(self.state.settled or Marks(), **observed)
        for run in self.runs.since():
            note_run(marks, run)
        for landing in self.landings.since():
            note_landing(marks, landing)

    def bind(self, terms: Terms) -> None:
        """A promise that is dropped and later made again owes nothing for the time between."""
        self.terms, self.recent_verdicts, self.watchful, self.timed_mark_ms = terms, None, True, 0
        self.due_by_rule = []
        if not terms.band_per_day:
            self.state.band_day = 0
        if self.state.probing and not terms.restore_test:
            self.state.probing.restore_expected_since_ms = 0

    def revive(self, now: int) -> None:
        """Nothing is owed for the time in which it was retired."""
        state = self.state
        state.retired_ms = state.band_day = 0
        if not self.watermark.ms:
            state.watched_ms = now
        if state.progress and state.progress.grid:
            state.progress.grid = "retired"
        if state.probing:
            state.probing.restore_expected_since_ms = 0

    def flush(self, records: Records) -> None:
        for timeline in self._opened:
            timeline.flush(records)
        value = encode(self.state)
        # After a start every pipeline is reviewed, and most are as they were.
        if not self.stored_hash or hash(value) != self.stored_hash:
            records[self.key] = value
        self.stored_hash = 0

    def stored(self) -> None:
        for timeline in self._opened:
            timeline.stored()

    def erase(self, records: Records) -> None:
        self.erased = True
        records[self.key] = None
        for kind in keys.HISTORIES:
            prefix = self._prefix(kind)
            records.update((key, None) for key, _ in self.archive.scan(prefix, keys.end_of(prefix)))

    def _prefix(self, kind: bytes) -> bytes:
        return kind + self.name.encode() + b"\0"

    def _open(self, timeline: AnyTimeline) -> AnyTimeline:
        self._opened += (timeline,)
        return timeline
