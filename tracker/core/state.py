"""What is stored about a pipeline.

These structs are encoded by position, so they are part of the stored format: a field may be appended with
a default, and any other change needs a new format version. In them, 0 stands for a time that is not known.
"""

from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from tracker.model.alerts import AlertType, Cause, Hold, Severity
from tracker.model.times import NEVER

# How a run ended. Of two runs with one identity, the higher code wins.
WROTE, EMPTY, FAILED = 0, 1, 2

# What was wrong with a partition, or not known about it, as bits.
LATE, INCORRECT, INCOMPLETE, MISSING, CORRECTNESS_UNKNOWN, COVERAGE_UNKNOWN = 1, 2, 4, 8, 16, 32
BAD = LATE | INCORRECT | INCOMPLETE


class Row(Struct, array_like=True, omit_defaults=True, gc=False):
    """One entry of a pipeline's history, which is kept in the order of `at_ms`."""

    at_ms: int


class CountedRow(Row):
    """An entry that counts towards an SLI, under its `code`."""

    code: int

    @property
    def counted_ms(self) -> int:
        """The time that must be inside the window."""
        return self.at_ms

    @property
    def weight(self) -> int:
        return 1


class RunRow(CountedRow):
    """At the run's completion."""

    run_id: str
    event_ms: int
    rows: int | None
    backfill: bool = False


class LandingRow(Row):
    """One version of a partition, at the partition's start."""

    landed_ms: int
    # What it raises the watermark to.
    watermark_ms: int
    rows: int | None
    reconciled: bool | None
    shards: int | None
    backfill: bool = False


class Verdict(CountedRow):
    """At the partition's start."""

    deadline_ms: int
    revisions: int = 0

    @property
    def counted_ms(self) -> int:
        return self.deadline_ms


class StaleSpan(CountedRow):
    """A breach that is over, at its end."""

    start_ms: int
    cause: Cause | None = None

    @property
    def weight(self) -> int:
        return self.at_ms - self.start_ms


class RestoreRow(CountedRow):
    """A restore test: code 0 if it passed, else `FAILED`."""


Counted = TypeVar("Counted", bound=CountedRow)


class Tally(Struct, array_like=True, omit_defaults=True, gc=False):
    """Running totals of rows by code. The window holds `total` less `expired`."""

    total: dict[int, int] = {}
    expired: dict[int, int] = {}
    # When the oldest row in the window is counted.
    oldest_ms: int = NEVER
    # Rows up to this `at_ms` have left the window.
    expired_until_ms: int = 0


class ListTally(Tally, Generic[Counted]):
    # The newest rows.
    rows: list[Counted] = []


class RunTally(Tally):
    # The newest runs: so many encoded rows, one after another, from the first's time to the newest's.
    packed: bytearray = field(default_factory=bytearray)
    count: int = 0
    first_ms: int = 0
    newest_ms: int = 0


class Marks(Struct, array_like=True, omit_defaults=True, gc=False):
    """Every candidate for the watermark, so that a changed contract can choose again without history."""

    latest_at: int = 0
    latest: int = 0
    highest: int = 0
    landed_at: int = 0
    landed: int = 0
    empty_first_at: int = 0
    empty_first: int = 0
    empty_latest_at: int = 0
    empty_latest: int = 0
    empty_highest: int = 0
    observed_at: int = 0
    observed: int = 0
    observed_highest: int = 0


class Episode(Struct, array_like=True, omit_defaults=True):
    id: str
    type: AlertType
    opened_ms: int
    noticed_ms: int
    # The newest evidence for it.
    latest_ms: int
    severity: Severity
    summary: str
    details: dict[str, Any]
    cause: Cause | None = None
    # For partition alerts that page once per incident: the start of the incident's first partition.
    incident_ms: int = 0
    held_by: Hold | None = None
    # The newest held record, from which the id of the record that ends the hold is derived.
    held_record: str = ""
    told: bool = False
    # NEVER while an upstream's breach explains it; after that, the end of its time to catch up.
    excused_until_ms: int = 0


class Progress(Struct, array_like=True, omit_defaults=True, gc=False):
    """How far a pipeline's partitions have been judged."""

    first_landed_ms: int = 0
    # The contract's `since` or the first landing, as of the last review.
    origin_ms: int = 0
    grid: str = ""
    next_start_ms: int = 0
    incident_ms: int = 0
    last_bad_ms: int = 0
    paged_incident_ms: int = 0
    # Partitions judged since the burn-rate episode opened.
    burning_for: int = 0
    waiting_since_ms: int = 0


class Probing(Struct, array_like=True, omit_defaults=True, gc=False):
    """The newest word from a pipeline's probes."""

    looked_ms: int = 0
    error: str | None = None
    source_stalled: bool = False
    restore_expected_since_ms: int = 0


class Learned(Struct, array_like=True, omit_defaults=True):
    """How far the learned alerts have judged, what they expect next, and how wrong they have been."""

    from_landings: bool
    place_ms: int = 0
    updated_ms: int = 0
    interval_ms: int = 0
    expected_ms: int = 0
    # Whether there was history enough behind `expected_ms` to alert on it.
    trusted: bool = False
    overdue_ms: int = 0
    delays: list[int] = []
    volume_errors: list[int] = []


class State(Struct, array_like=True, omit_defaults=True, gc=False):
    watched_ms: int
    window_ms: int
    trim_ms: int
    marks: Marks = field(default_factory=Marks)
    runs: RunTally = field(default_factory=RunTally)
    # Open episodes, by type and, for partitions, subject.
    episodes: dict[str, Episode] = {}
    # By type, the earliest time at which the next episode may open. It keeps episode ids unique.
    closed: dict[str, int] = {}
    landings: list[LandingRow] | None = None
    progress: Progress | None = None
    verdicts: ListTally[Verdict] | None = None
    spans: ListTally[StaleSpan] | None = None
    # The marks of events that have left the history.
    settled: Marks | None = None
    probing: Probing | None = None
    restores: ListTally[RestoreRow] | None = None
    # The ordinal of the next day to be held against the row band.
    band_day: int = 0
    retired_ms: int = 0
    learned: Learned | None = None
