"""A contract, worked out once into what the rules ask of it."""

from typing import Any

from tracker.core.burn import burn_rule
from tracker.core.schedule import cron_after, schedule_of
from tracker.core.workdays import ONE_DAY, workdays_of
from tracker.model.alerts import AlertType
from tracker.model.contracts import Contract, Partitions
from tracker.model.times import DAY, MINUTE, NEVER

_MOST_DUE_DAYS_SKIPPED = 4000


class Terms:
    def __init__(self, contract: Contract | None) -> None:
        # Filled in by the first review.
        self.rules: list[Any] = []
        self.promised = contract is not None
        self.contract = contract = contract or Contract(name="")
        self.workdays = workdays_of(contract.timezone, contract.calendar)
        self.schedule = schedule = schedule_of(contract)
        self.window_ms = contract.window_ms
        self.threshold_ms = contract.freshness.threshold_ms
        self.warns = contract.freshness.warn_ms is not None
        self.allow_empty = contract.row_band.allow_empty
        self.use_highest = contract.freshness.watermark == "highest"
        self.probed = contract.probe is not None and contract.probe.measures_watermark
        self.restore_test = contract.probe.restore if contract.probe else None
        band = contract.row_band
        banded = band.min_rows is not None or band.max_rows is not None
        self.band_per_event = banded and band.check_field is None
        self.band_per_day = banded and band.check_field is not None
        promise = contract.partitions or Partitions(every=DAY)
        self.target = promise.target
        self.burn = None if promise.target is None else burn_rule(promise.burn, promise.target)
        gap_ms = schedule.steady_gap_ms if schedule else 0
        # How many partitions the window holds, or 0 if that varies.
        self.steady_partitions = self.window_ms // gap_ms if gap_ms and self.window_ms % gap_ms == 0 else 0
        self.since_ms = promise.since_ms
        self.report_delay_ms = promise.report_delay_ms
        self.counts_shards = promise.shards is not None
        self.volume_ratio = promise.min_volume_ratio.as_integer_ratio() if promise.min_volume_ratio else None
        self.pages_per_incident = schedule is not None and (self.burn is None or schedule.daily_or_slower)
        self.learns = contract.learn.anomaly or contract.learn.at_risk
        self.reviews_every_run = self.band_per_event or self.learns or contract.availability is not None

    def too_old(self, watermark_ms: int, *, warning: bool = False, not_before: int = 0) -> tuple[int, int]:
        """When this watermark passes its limit: the alert's time, and the first instant at which it holds."""
        freshness = self.contract.freshness
        limit = freshness.warn_ms if warning else freshness.threshold_ms
        if limit is None:
            return NEVER, NEVER
        if freshness.whole_minutes and not warning:
            at = holds = self.workdays.add(watermark_ms, limit + MINUTE)
        else:
            at = self.workdays.add(watermark_ms, limit)
            holds = at + 1
        if freshness.due:
            at = holds = self.due_from(max(holds, not_before))
        elif at < not_before:
            at = holds = not_before
        return at, holds

    def within_limit(self, watermark_ms: int, now: int, *, warning: bool = False) -> bool:
        freshness = self.contract.freshness
        limit = freshness.warn_ms if warning else freshness.threshold_ms
        if limit is None:
            return True
        if freshness.whole_minutes and not warning:
            limit += MINUTE - 1
        return now <= self.workdays.add(watermark_ms, limit)

    def due_from(self, ms: int) -> int:
        """The first `due` moment at or after this instant."""
        due, workdays = self.contract.freshness.due, self.workdays
        assert due is not None
        for _ in range(_MOST_DUE_DAYS_SKIPPED):
            ms = cron_after(due, workdays.zone, (ms - 1) // MINUTE * MINUTE)
            if ms == NEVER or workdays.includes(ms):
                return ms
            ms = workdays.at(workdays.day_of(ms) + ONE_DAY)
        return NEVER

    def outside_band(self, rows: int) -> bool:
        band = self.contract.row_band
        if rows == 0 and self.allow_empty:
            return False
        return rows < (band.min_rows or 0) or (band.max_rows is not None and rows > band.max_rows)

    def covers(self, alert_type: AlertType) -> bool:
        """Whether the contract still makes the promise that this type of alert is about."""
        contract = self.contract
        return {
            "breach": self.threshold_ms is not None,
            "warning": contract.freshness.warn_ms is not None,
            "silent_success": not self.allow_empty,
            "row_count": self.band_per_event or self.band_per_day,
            "availability": contract.availability is not None,
            "burn_rate": self.burn is not None and not self.pages_per_incident,
            "budget_exhausted": self.target is not None,
            "partition_late": self.schedule is not None,
            "partition_incorrect": self.schedule is not None,
            "partition_incomplete": self.schedule is not None,
            "anomaly": contract.learn.anomaly,
            "at_risk": contract.learn.at_risk,
        }.get(alert_type, True)


NO_TERMS = Terms(None)
