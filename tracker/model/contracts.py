"""What a pipeline promises. Values here are already validated; durations are milliseconds."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from fractions import Fraction
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from tracker.model.alerts import AlertType, Severity
from tracker.model.probes import Probe, Tracer
from tracker.model.times import DAY, MINUTE

DEFAULT_WINDOW_MS = 30 * DAY


class Freshness(Struct, frozen=True, kw_only=True):
    threshold_ms: int | None = None
    # From `max_age_minutes`: ages are rounded down to whole minutes before they are compared.
    whole_minutes: bool = False
    warn_ms: int | None = None
    field: str | None = None
    watermark: Literal["latest", "highest"] = "latest"
    due: str | None = None
    # For OpenLineage runs that carry no event time. Anything but `data` measures the job.
    measure: Literal["data", "schedule", "completion"] = "data"
    description: str | None = None


class RowBand(Struct, frozen=True, kw_only=True):
    min_rows: int | None = None
    max_rows: int | None = None
    # A date column: the band then holds per day. None means per run or landing.
    check_field: str | None = None
    skip_reprocess_days: int = 0
    allow_empty: bool = False


class BurnWindow(Struct, frozen=True, kw_only=True):
    """Trips when the last `partitions`, and also the last `short` if set, burn at `factor` or faster."""

    partitions: int
    factor: Fraction
    short: int | None = None


class BurnPolicy(Struct, frozen=True, kw_only=True):
    windows: tuple[BurnWindow, ...] = (
        BurnWindow(partitions=2, factor=Fraction("14.4")),
        BurnWindow(partitions=12, factor=Fraction(3)),
    )
    min_bad: int = 1
    resolve_after: int = 12


class Partitions(Struct, frozen=True, kw_only=True):
    # A period (HOUR, DAY, ...) or a five-field cron expression that gives the partitions' starts.
    every: int | str
    grace_ms: int = 0
    # Local wall-clock time, as milliseconds after midnight, `due_day` days after the partition's start.
    due_at_ms: int | None = None
    due_day: int = 0
    shards: int | None = None
    min_volume_ratio: Fraction | None = None
    since_ms: int | None = None
    target: Fraction | None = None
    window_ms: int = DEFAULT_WINDOW_MS
    report_delay_ms: int = MINUTE
    burn: BurnPolicy = BurnPolicy()
    description: str | None = None


class Calendar(Struct, frozen=True, kw_only=True):
    # Monday is 0.
    days: frozenset[int] = frozenset(range(7))
    # A country code of the `holidays` library, with an optional subdivision: DE, DE-BY.
    holidays: str | None = None


class Maintenance(Struct, frozen=True, kw_only=True):
    cron: str
    duration_ms: int
    reason: str = ""


class Consumer(Struct, frozen=True, kw_only=True):
    name: str
    sla: str | None = None


class Learning(Struct, frozen=True, kw_only=True):
    anomaly: bool = False
    at_risk: bool = False


class Contract(Struct, frozen=True, kw_only=True):
    # A pipeline's name, or a glob pattern.
    name: str
    owner: str | None = None
    labels: dict[str, str] = {}
    runbook: str | None = None
    description: str | None = None
    aliases: tuple[str, ...] = ()
    severity: dict[AlertType, Severity] = {}
    timezone: str = "UTC"
    calendar: Calendar | None = None
    upstream: tuple[str, ...] = ()
    downstream: tuple[Consumer, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    freshness: Freshness = Freshness()
    availability: Fraction | None = None
    row_band: RowBand = RowBand()
    partitions: Partitions | None = None
    probe: Probe | None = None
    learn: Learning = Learning()
    # Where it was read, as file:line.
    source: str = ""

    @property
    def window_ms(self) -> int:
        return self.partitions.window_ms if self.partitions else DEFAULT_WINDOW_MS


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Only `*` and `?` are special: brackets occur in real table names."""
    return re.compile(translate(pattern.replace("[", "[[]")))


class ContractSet:
    """All loaded contracts. An exact name wins; among patterns, the one with the most literal characters."""

    def __init__(
        self,
        contracts: Iterable[Contract] = (),
        tracers: Mapping[str, Tracer] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.contracts = list(contracts)
        self.tracers = dict(tracers or {})
        # Service levels in foreign files that could not be understood.
        self.notes = list(notes)
        self.named = {each.name: each for each in self.contracts if not is_pattern(each.name)}
        self.aliases = {alias: each.name for each in self.named.values() for alias in each.aliases}
        patterns = [each for each in self.contracts if is_pattern(each.name)]
        patterns.sort(key=lambda each: each.name.count("*") + each.name.count("?") - len(each.name))
        self._patterns = [(compile_pattern(each.name), each) for each in patterns]

    def canonical(self, name: str) -> str:
        return self.aliases.get(name, name)

    def find(self, name: str) -> Contract | None:
        exact = self.named.get(self.canonical(name))
        if exact is not None:
            return exact
        for pattern, contract in self._patterns:
            if pattern.match(name):
                return contract
        return None

    def zone_of(self, name: str) -> ZoneInfo:
        contract = self.find(name)
        return ZoneInfo(contract.timezone if contract else "UTC")
