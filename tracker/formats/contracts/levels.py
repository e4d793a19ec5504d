"""The keys under `service_levels`."""

from fractions import Fraction
from functools import lru_cache, partial

from tracker.formats.contracts import schedules
from tracker.formats.contracts.nodes import Fields, Node
from tracker.model.contracts import DEFAULT_WINDOW_MS, BurnPolicy, BurnWindow, Freshness, Partitions, RowBand
from tracker.model.limits import MAX_BURN_WINDOW_PARTITIONS, MAX_WINDOW_MS
from tracker.model.times import DAY, LATEST_MS, MINUTE, format_duration

FRESHNESS_KEYS = (
    "threshold",
    "max_age_minutes",
    "warn",
    "field",
    "watermark",
    "due",
    "measure",
    "description",
)
ROW_COUNT_KEYS = ("min_rows", "max_rows", "check_field", "skip_reprocess_days", "allow_empty")
PARTITION_KEYS = (
    *("every", "grace", "due_at", "due_day", "report_delay", "since", "shards", "min_volume_ratio"),
    *("target", "window", "burn", "min_bad", "description"),
)
BURN_KEYS = ("windows", "min_bad", "resolve_after")
BURN_WINDOW_KEYS = ("partitions", "factor", "short")
RUN_COUNTERS = ("counts_good", "counts_source", "counts_total")

_DEFAULT_BURN = BurnPolicy()
_span_or_zero = partial(schedules.read_span, zero=True)
_days = partial(Node.integer, most=MAX_WINDOW_MS // DAY)
_partition_count = partial(Node.integer, least=1, most=MAX_BURN_WINDOW_PARTITIONS)


def read_freshness(node: Node) -> Freshness:
    fields = spelt_out(node).fields(FRESHNESS_KEYS)
    fields.refuse_both("threshold", "max_age_minutes")
    threshold = fields.read("max_age_minutes", read_whole_minutes, fields.get("threshold", read_age))
    warn = fields.get("warn", read_age)
    if warn is not None and threshold is not None and warn >= threshold:
        raise fields["warn"].error(f"must be shorter than the threshold of {format_duration(threshold)}")
    if threshold is None and "due" in fields:
        raise fields["due"].error("needs a threshold to judge the age against")
    return Freshness(
        threshold_ms=threshold,
        whole_minutes="max_age_minutes" in fields,
        warn_ms=warn,
        field=fields.get("field", Node.name),
        watermark=fields["watermark"].choice(("latest", "highest")) if "watermark" in fields else "latest",
        due=fields.get("due", schedules.read_cron),
        measure=fields["measure"].choice(("data", "schedule", "completion"))
        if "measure" in fields
        else "data",
        description=fields.get("description", Node.prose),
    )


def spelt_out(freshness: Node) -> Node:
    """`freshness: 5m` as `freshness: {threshold: 5m}`."""
    if not isinstance(freshness.value, str):
        return freshness
    return freshness.holding({"threshold": freshness})


def read_age(node: Node) -> int:
    return checked_age(node, node.duration())


def checked_age(node: Node, ms: int | Fraction) -> int:
    if not 1 <= ms <= LATEST_MS:
        raise node.error(f"must be above zero, and within the limit of {format_duration(LATEST_MS)}")
    return int(ms)


def read_whole_minutes(node: Node) -> int:
    return node.integer(most=LATEST_MS // MINUTE) * MINUTE


def read_target(node: Node) -> Fraction:
    """A share such as 0.995, 99.5 or 99.5%."""
    share = _read_share(node)
    if not 0 < share < 1:
        raise node.error(f"{node.text()} must lie above 0 and below 100%, as in 0.99 or 99.9")
    return share


def read_availability(node: Node) -> Fraction:
    """Unlike a target it has no budget to divide by, so 100% is allowed."""
    share = _read_share(node)
    if not 0 < share <= 1:
        raise node.error(f"{node.text()} must lie above 0 and at most at 100%, as in 0.99 or 99.9")
    return share


def _read_ratio(node: Node) -> Fraction:
    # Whoever writes 1.2 here means 120%, so it must not pass as 1.2%.
    if not 0 < (ratio := _read_share(node)) <= 1 or (node.is_number() and node.number() > 1):
        raise node.error(f"{node.text()} must lie above 0 and at most at 1, as in 0.9 or 90%")
    return ratio


def _read_share(node: Node) -> Fraction:
    text = node.text()
    number = node.holding(text.removesuffix("%")).number()
    return _hundredth(number) if number > 1 or text.endswith("%") else number


@lru_cache(1024)
def _hundredth(number: Fraction) -> Fraction:
    return number / 100


def read_row_band(node: Node) -> RowBand:
    fields = node.fields(ROW_COUNT_KEYS)
    column = fields.get("check_field", Node.name)
    band = RowBand(
        min_rows=fields.get("min_rows", Node.integer),
        max_rows=fields.get("max_rows", Node.integer),
        check_field=None if column in RUN_COUNTERS else column,
        skip_reprocess_days=fields.read("skip_reprocess_days", _days, 0),
        allow_empty=fields.read("allow_empty", Node.flag, False),
    )
    if band.min_rows is not None and band.max_rows is not None and band.min_rows > band.max_rows:
        raise fields["min_rows"].error(f"is above max_rows, {band.max_rows}")
    return band


def read_partitions(node: Node, timezone: str) -> Partitions:
    fields = node.fields(PARTITION_KEYS)
    every = schedules.read_every(fields["every"])
    fields.refuse_both("grace", "due_at")
    if "due_at" in fields and schedules.is_sub_daily(every):
        raise fields["due_at"].error("needs a daily or slower schedule; use grace for this one")
    if "due_day" in fields and "due_at" not in fields:
        raise fields["due_day"].error("needs due_at, the time on that day")
    window = fields.read("window", schedules.read_span, DEFAULT_WINDOW_MS)
    if isinstance(every, int) and window < every:
        raise fields["every"].error(
            f"is longer than the window of {format_duration(window)}; set a longer window"
        )
    return Partitions(
        every=every,
        grace_ms=fields.read("grace", _span_or_zero, 0),
        due_at_ms=fields.get("due_at", schedules.read_clock_time),
        due_day=fields.read("due_day", _days, 0),
        shards=fields["shards"].integer(least=1) if "shards" in fields else None,
        min_volume_ratio=fields.get("min_volume_ratio", _read_ratio),
        since_ms=schedules.read_moment(fields["since"], timezone) if "since" in fields else None,
        target=fields.get("target", read_target),
        window_ms=window,
        report_delay_ms=fields.read("report_delay", _span_or_zero, MINUTE),
        burn=_read_burn(fields),
        description=fields.get("description", Node.prose),
    )


def _read_burn(partitions: Fields) -> BurnPolicy:
    if "burn" not in partitions and "min_bad" not in partitions:
        return _DEFAULT_BURN
    fields = partitions["burn"].fields(BURN_KEYS) if "burn" in partitions else Fields(partitions.node, {})
    if "min_bad" in partitions and "min_bad" in fields:
        raise partitions["min_bad"].error("is set under burn too; keep one")
    floor = partitions if "min_bad" in partitions else fields
    policy = BurnPolicy(
        windows=fields.read("windows", _read_burn_windows, _DEFAULT_BURN.windows),
        min_bad=floor.read("min_bad", _partition_count, _DEFAULT_BURN.min_bad),
        resolve_after=fields.read("resolve_after", _partition_count, _DEFAULT_BURN.resolve_after),
    )
    longest = max(window.partitions for window in policy.windows)
    if policy.min_bad > longest:
        raise floor["min_bad"].error(f"could never page: the longest burn window holds {longest} partitions")
    return policy


def _read_burn_windows(node: Node) -> tuple[BurnWindow, ...]:
    windows = []
    for item in node.items():
        fields = item.fields(BURN_WINDOW_KEYS)
        window = BurnWindow(
            partitions=_partition_count(fields["partitions"]),
            factor=fields["factor"].number(),
            short=fields.get("short", _partition_count),
        )
        if window.factor <= 0:
            raise fields["factor"].error("must be above zero")
        if window.short is not None and window.short > window.partitions:
            raise fields["short"].error(f"is longer than its window of {window.partitions} partitions")
        windows.append(window)
    if not windows:
        raise node.error("needs at least one window")
    return tuple(windows)
