"""Turns looks at a table into landings.

Each partition is looked at on its deadline, and until it has landed. A partition is late only if a look at or
after its deadline did not find it, so the first look that covers the deadline is dated to the deadline. That
holds after a gap in the probe's own service too, unless `landed_field` knows better.
"""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from fractions import Fraction
from functools import partial
from zoneinfo import ZoneInfo

from tracker.core.schedule import Partition, schedule_of
from tracker.model.contracts import Contract
from tracker.model.events import Landing
from tracker.model.probes import Probe, Reconciliation, SqlProbe
from tracker.model.times import HOUR, NEVER, SECOND, format_time, to_datetime
from tracker.probes.checks import Check, Context
from tracker.probes.databases import Crowded, Database, Session
from tracker.probes.memory import Figures, PartitionSeen, TableSeen
from tracker.probes.secrets import CheckFailed
from tracker.probes.tables import Table

log = logging.getLogger(__name__)

# For this long a failed look at a deadline is repeated, and does not count against the partition.
DEADLINE_TOLERANCE_MS = 30 * SECOND
MAX_WATCHED_PARTITIONS = 1_000
_RETRY_MS = 2 * SECOND
# Sums of floating-point columns differ in their last digits with the order of the rows.
_ROUNDING = Fraction(1, 10**12)


def reconciles(total: Fraction, control: Fraction, rule: Reconciliation, *, exact: bool) -> bool:
    allowed = rule.tolerance * abs(control) if rule.relative else rule.tolerance
    return abs(total - control) <= allowed + (0 if exact else _ROUNDING * abs(control))


class PartitionCheck(Check):
    kind = "partitions"

    def __init__(
        self,
        contract: Contract,
        probe: Probe,
        database_at: Callable[[str], Database],
        context: Context,
    ) -> None:
        super().__init__(contract.name, probe.interval_ms(None), probe.timeout_ms, context)
        schedule = schedule_of(contract)
        assert probe.sql and contract.partitions and schedule
        self._sql: SqlProbe = probe.sql
        self._contract, self._promise, self._schedule = contract, contract.partitions, schedule
        self._database = database_at(self._sql.url)
        self._control_database = database_at(
            (self._sql.reconcile and self._sql.reconcile.url) or self._sql.url
        )
        self._table = Table(contract, self._sql, self._database.quote)
        self.staggered = not self._database.is_file
        self._seen = context.memory.tables.setdefault(self.name, TableSeen(context.clock()))
        # When the last round began, and when to repeat it if it failed at a deadline.
        self._round_ms = context.clock()
        self._retry_ms = NEVER

    def next_run(self, tick_ms: int) -> int:
        return min(tick_ms, self._retry_ms, self._next_deadline())

    def _next_deadline(self) -> int:
        return self._schedule.first_due_from(self._round_ms + 1).deadline_ms

    async def run(self) -> None:
        clock = self.context.clock
        self._round_ms, self._retry_ms, error = clock(), NEVER, None
        next_deadline = self._next_deadline()
        wanted = self._wanted(self._round_ms)
        for position, partition in enumerate(wanted):
            with self.attempt() as outcome:
                await self._look(partition)
            error = error or outcome.error
            seen = self._seen.partitions[partition.start_ms]
            if seen.checked_ms < seen.tried_ms:
                if not isinstance(outcome.cause, Crowded):
                    self._note_failure(wanted[position:])
                break
            # Older partitions can wait for the next round: a deadline cannot.
            if clock() >= next_deadline:
                break
        if error and any(self._awaits_deadline_look(each, clock()) for each in wanted):
            self._retry_ms = clock() + _RETRY_MS
        if all(each.tried_ms for each in self._seen.partitions.values()):
            self._seen.looked_ms = self._round_ms
        if wanted:
            self.conclude(error)

    def _wanted(self, now: int) -> list[Partition]:
        """The partitions to look at in this round, the most pressing first."""
        watched = self._watched(now)
        known = {
            each.start_ms: self._seen.partitions.get(each.start_ms) or PartitionSeen(self._is_history(each))
            for each in watched
        }
        self._seen.partitions = known

        def urgency(partition: Partition) -> tuple[bool, bool, int, int]:
            seen = known[partition.start_ms]
            at_deadline = self._awaits_deadline_look(partition, now)
            # Taking turns, so that one partition that always fails cannot hide the others.
            return not at_deadline, seen.figures is not None, seen.tried_ms, -partition.start_ms

        return sorted((p for p in watched if _needs_look(p, known[p.start_ms], now)), key=urgency)

    def _watched(self, now: int) -> deque[Partition]:
        schedule, since = self._schedule, self._promise.since_ms
        # After a pause the probe makes up for it, as far back as the SLO still cares.
        earliest = min(now, self._seen.looked_ms or self._seen.watched_since_ms) - self._sql.lookback_ms
        if since and self._sql.landed_field and not self._seen.looked_ms:
            earliest = min(earliest, since - 1)
        earliest = max(earliest, now - self._promise.window_ms)
        # A weekly or monthly partition is watched at least until the next one is due.
        partition = schedule.first_due_from(earliest + 1)
        if partition.deadline_ms > now:
            partition = self._last_due_before(partition)
        watched: deque[Partition] = deque(maxlen=MAX_WATCHED_PARTITIONS)
        while _opens_ms(partition) <= now:
            watched.append(partition)
            partition = schedule.following(partition)
        return watched

    def _last_due_before(self, partition: Partition) -> Partition:
        for _ in range(MAX_WATCHED_PARTITIONS):
            partition = self._schedule.containing(partition.start_ms - 1)
            if partition.expected:
                break
        return partition

    def _awaits_deadline_look(self, partition: Partition, now: int) -> bool:
        checked = self._seen.partitions[partition.start_ms].checked_ms
        return checked < partition.deadline_ms <= now <= partition.deadline_ms + DEADLINE_TOLERANCE_MS

    def _note_failure(self, wanted: list[Partition]) -> None:
        """What the probe cannot read, readers cannot either."""
        unreadable_ms = self._round_ms - DEADLINE_TOLERANCE_MS
        for partition in wanted:
            seen = self._seen.partitions[partition.start_ms]
            if not seen.figures and partition.deadline_ms >= self._seen.watched_since_ms:
                seen.checked_ms = max(seen.checked_ms, unreadable_ms)

    async def _look(self, partition: Partition) -> None:
        seen = self._seen.partitions[partition.start_ms]
        seen.tried_ms = now = self.context.clock()
        figures, loaded_ms = await self._measure(partition, now)
        deadline = partition.deadline_ms
        may_be_empty = self._contract.row_band.allow_empty and now >= deadline
        if not (figures.rows or seen.figures or may_be_empty):
            seen.checked_ms = now
            return
        first_sight, changed = seen.figures is None, figures != seen.figures
        # Should the control query fail, the landing is still reported, with its correctness unknown.
        reconciled = None if changed else seen.reconciled
        try:
            if self._sql.reconcile and (changed or not seen.reconciled or seen.checked_ms < deadline <= now):
                reconciled = await self._reconcile(partition, figures, self._sql.reconcile)
        finally:
            if changed or reconciled != seen.reconciled:
                landed_ms, backfill = self._date(partition, seen, now, loaded_ms)
                self._emit(partition, figures, reconciled, landed_ms, backfill=backfill)
            seen.checked_ms, seen.figures, seen.reconciled = now, figures, reconciled
        if first_sight and self._promise.min_volume_ratio and not seen.history:
            await self._supply_baseline(partition)

    def _is_history(self, partition: Partition) -> bool:
        since = self._promise.since_ms
        if since and self._sql.landed_field and partition.deadline_ms >= since:
            return False
        # A longer lookback or another schedule brings in partitions that earlier rounds did not watch.
        return partition.deadline_ms < max(self._seen.watched_since_ms, self._seen.looked_ms)

    def _date(
        self, partition: Partition, seen: PartitionSeen, now: int, loaded: int | None
    ) -> tuple[int, bool]:
        """When this version landed, and whether it is only a backfill."""
        deadline = partition.deadline_ms
        if seen.history:
            return now, True
        if not seen.checked_ms < deadline <= now:
            return now, False
        # Also if it changed while nobody looked: a part seen earlier must not stand for the whole.
        if now <= deadline + DEADLINE_TOLERANCE_MS or seen.figures:
            return deadline, False
        if loaded is not None:
            return min(loaded, now), False
        start = format_time(partition.start_ms)
        log.warning(
            "%s: nobody looked at the deadline of partition %s; it counts as on time", self.name, start
        )
        return deadline, False

    async def _supply_baseline(self, partition: Partition) -> None:
        baseline = self._schedule.containing(partition.baseline_ms)
        if (
            baseline.deadline_ms < self._seen.watched_since_ms
            and baseline.start_ms not in self._seen.partitions
        ):
            now = self.context.clock()
            figures, _ = await self._measure(baseline, now)
            if figures.rows:
                self._emit(baseline, figures, None, now, backfill=True)

    def _measure(self, partition: Partition, now: int) -> Awaitable[tuple[Figures, int | None]]:
        query = partial(self._table.figures, start_ms=partition.start_ms, end_ms=partition.end_ms, now_ms=now)
        return self._database.run(query, self.timeout_ms, self._table)

    async def _reconcile(self, partition: Partition, figures: Figures, rule: Reconciliation) -> bool:
        zone = self._sql.timezone or self._contract.timezone
        values: dict[str, object] = {}
        for name, ms in (("start", partition.start_ms), ("end", partition.end_ms)):
            day = to_datetime(ms, ZoneInfo(self._contract.timezone)).date()
            values |= {name: to_datetime(ms, ZoneInfo(zone)), f"{name}_ms": ms, f"{name}_date": day}
        ask = partial(Session.ask, query=rule.control, zone=zone, values=values)
        answer = await self._control_database.run(ask, self.timeout_ms, self)
        try:
            total, control = Fraction(figures.total or figures.rows), Fraction(str(answer or 0))
        except ValueError:
            raise CheckFailed("the control query and the table's sum must both give a number") from None
        return reconciles(total, control, rule, exact=not (figures.inexact or isinstance(answer, float)))

    def _emit(
        self, partition: Partition, figures: Figures, reconciled: bool | None, at_ms: int, *, backfill: bool
    ) -> None:
        self.context.emit(
            Landing(
                self.name,
                partition.start_ms,
                at_ms,
                row_count=figures.rows,
                reconciled=reconciled,
                shard_count=figures.shards,
                backfill=backfill,
                partition_end_ms=partition.end_ms,
            )
        )


def _opens_ms(partition: Partition) -> int:
    return min(partition.end_ms, partition.deadline_ms)


def _needs_look(partition: Partition, seen: PartitionSeen, now: int) -> bool:
    deadline = partition.deadline_ms
    if not (seen.figures or seen.history) or seen.checked_ms < deadline <= now:
        return True
    # A landed partition is looked at less often as it ages, which bounds both the scans and the versions.
    age = now - (deadline if deadline <= now else _opens_ms(partition))
    return now - seen.checked_ms >= min(age // 10, HOUR)
