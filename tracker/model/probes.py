"""Probes, as declared beside a pipeline's contract. Text here may still hold `${VAR}`."""

from fractions import Fraction

from msgspec import Struct

from tracker.model.times import DAY, HOUR, MINUTE, SECOND

DEFAULT_TIMEOUT_MS = 20 * SECOND
DEFAULT_RESTORE_TIMEOUT_MS = HOUR
DEFAULT_LOOKBACK_MS = 2 * DAY
MIN_INTERVAL_MS = 100

Pairs = tuple[tuple[str, str], ...]


class StampLocation(Struct, frozen=True, kw_only=True):
    """Where a stamp is in a response or a record. With neither, it is the whole text."""

    json_path: str | None = None
    pattern: str | None = None


class HttpStep(Struct, frozen=True, kw_only=True):
    url: str
    method: str
    headers: Pairs = ()
    body: str | None = None
    tls_ca: str | None = None
    location: StampLocation = StampLocation()


class KafkaStep(Struct, frozen=True, kw_only=True):
    topic: str
    key: str | None = None
    value: str | None = None
    # Without a broker, the step uses the cluster that the probe publishes to.
    broker: str | None = None
    tls: bool = False
    tls_ca: str | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None
    location: StampLocation = StampLocation()


class SqlStep(Struct, frozen=True, kw_only=True):
    url: str
    sql: str


Step = HttpStep | KafkaStep | SqlStep


class Tracer(Struct, frozen=True, kw_only=True):
    name: str
    update: Step
    every_ms: int = MINUTE
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    source: str = ""


class TracerResult(Struct, frozen=True, kw_only=True):
    tracer: str
    read: Step


class Reconciliation(Struct, frozen=True, kw_only=True):
    control: str
    # The control query's database, if it is not the table's.
    url: str | None = None
    # The column to add up. None compares the row count.
    sum: str | None = None
    tolerance: Fraction = Fraction(0)
    # Whether the tolerance is a share of the control total.
    relative: bool = False


class SqlProbe(Struct, frozen=True, kw_only=True):
    url: str
    # Database, schema and table, as far as given. Empty means the pipeline's name.
    table: tuple[str, ...] = ()
    where: Pairs = ()
    watermark: bool = True
    # Of timestamps stored without a zone, if not the contract's.
    timezone: str | None = None
    partition_field: str | None = None
    shard_field: str | None = None
    landed_field: str | None = None
    reconcile: Reconciliation | None = None
    lookback_ms: int = DEFAULT_LOOKBACK_MS


class RestoreTest(Struct, frozen=True, kw_only=True):
    every_ms: int
    timeout_ms: int
    command: tuple[str, ...] = ()
    env: Pairs = ()


class Probe(Struct, frozen=True, kw_only=True):
    every_ms: int | None = None
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    tracer: TracerResult | None = None
    sql: SqlProbe | None = None
    restore: RestoreTest | None = None

    @property
    def measures_watermark(self) -> bool:
        """Whether observations alone set the pipeline's watermark."""
        return self.tracer is not None or (self.sql is not None and self.sql.watermark)

    def interval_ms(self, threshold_ms: int | None) -> int:
        """Data looks older by up to one interval, so the default is a small part of the threshold."""
        usual = 15 * SECOND if self.tracer else MINUTE
        if self.every_ms or threshold_ms is None:
            return self.every_ms or usual
        return max(MIN_INTERVAL_MS, min(usual, threshold_ms // 10))
