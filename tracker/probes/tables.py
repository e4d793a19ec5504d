"""The SQL probe's queries. Names are quoted by the dialect, and every value is bound."""

from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from tracker.model.contracts import Contract
from tracker.model.probes import SqlProbe
from tracker.model.times import DAY, to_datetime
from tracker.probes.databases import Session
from tracker.probes.memory import Figures
from tracker.probes.secrets import CheckFailed
from tracker.probes.stamps import is_date_number, parse_time, to_instant, units_per_ms

Expression = sa.ColumnElement[Any]


class Table:
    """A column's kind is taken from one of its values, which needs no access to the catalog."""

    def __init__(self, contract: Contract, probe: SqlProbe, quote: Callable[[str], str]) -> None:
        self._probe = probe
        self._field = contract.freshness.field or ""
        self._partition_field = probe.partition_field or self._field
        self._day_zone = ZoneInfo(contract.timezone)
        self._naive_zone = ZoneInfo(probe.timezone or contract.timezone)
        self._sum = probe.reconcile.sum if probe.reconcile else None
        name = ".".join(map(quote, probe.table or contract.name.split(".")))
        used = {self._field, self._partition_field, probe.shard_field, probe.landed_field, self._sum}
        used.update(dict(probe.where))
        columns: list[sa.ColumnClause[Any]] = [sa.column(each) for each in used if each]
        # With an alias, because SQLite reads an unknown, unqualified "name" as a piece of text.
        self._table = sa.table(sa.quoted_name(name, quote=False), *columns).alias("t")
        self._newest: object = None

    def watermark(self, session: Session, now_ms: int) -> int | None:
        column = self._table.c[self._field]
        # Forgotten if the query fails: the column may have changed its type.
        previous, self._newest = self._newest, None
        newest = None
        if previous is not None:
            newest = session.first(self._select(sa.func.max(column)).where(column >= _bound(previous)))
        if newest is None:
            newest = session.first(self._select(sa.func.max(column)))
        if newest is None:
            return None
        latest = newest
        if _is_timestamp_text(newest):
            # Text sorts by its spelling, so the newest time may be elsewhere in the last days.
            floor = self._day_text(self._instant(newest, now_ms) - 2 * DAY)
            order = _as_time(session, column, newest).desc()
            latest = session.first(self._select(column).where(column >= floor).order_by(order).limit(1))
        instant = self._instant(latest, now_ms)
        self._newest = newest
        return instant

    def figures(
        self, session: Session, start_ms: int, end_ms: int, now_ms: int
    ) -> tuple[Figures, int | None]:
        """A partition's figures, and when its first row was loaded if the table records that."""
        columns, probe = self._table.c, self._probe
        column = columns[self._partition_field]
        sample = session.first(self._select(column).where(column.is_not(None)).limit(1))
        if sample is None:
            return Figures(0), None
        query = self._select(
            sa.func.count(),
            sa.func.count(columns[probe.shard_field].distinct()) if probe.shard_field else sa.null(),
            sa.func.sum(columns[self._sum]) if self._sum else sa.null(),
            sa.func.min(columns[probe.landed_field]) if probe.landed_field else sa.null(),
        ).where(*self._within(session, column, sample, start_ms, end_ms))
        rows, shards, total, loaded = session.connection.execute(query).one()
        if not rows:
            return Figures(0), None
        # Rounded, or a parallel sum of the same floats would look like a change.
        text = f"{total:.13g}" if isinstance(total, float) else str(total or 0)
        figures = Figures(rows, shards, text if self._sum else None, isinstance(total, float))
        return figures, None if loaded is None else self._instant(loaded, now_ms)

    def _select(self, *columns: Expression) -> "sa.Select[*tuple[Any, ...]]":
        filters = (self._table.c[name] == _bound(value) for name, value in self._probe.where)
        return sa.select(*columns).select_from(self._table).where(*filters)

    def _within(
        self, session: Session, column: Expression, sample: object, start_ms: int, end_ms: int
    ) -> list[Expression]:
        start, end = self._like(sample, start_ms), self._like(sample, end_ms)
        if not _is_timestamp_text(sample):
            return [column >= _bound(start), column < _bound(end)]
        moment = _as_time(session, column, sample)
        return [
            # The first two can use an index; the others are exact whatever the spelling or offset.
            column >= self._day_text(start_ms - DAY),
            column < self._day_text(end_ms + 2 * DAY),
            moment >= _as_time(session, _bound(start), sample),
            moment < _as_time(session, _bound(end), sample),
        ]

    def _like(self, sample: object, ms: int) -> object:
        """The instant, in the form that the column holds."""
        parsed = parse_time(sample)
        value: object
        if isinstance(parsed, datetime):
            value = to_datetime(ms, self._naive_zone).replace(tzinfo=None)
            if parsed.tzinfo:
                value = to_datetime(ms)
        elif isinstance(parsed, date) or is_date_number(parsed):
            local = to_datetime(ms, self._day_zone)
            # Not a test for 00:00, which some zones skip when their clocks go forward.
            if local.time() != time() and to_datetime(ms - 1, self._day_zone).date() == local.date():
                raise CheckFailed(f"{self._partition_field} holds dates, but partitions are not whole days")
            value = local.date() if isinstance(parsed, date) else int(f"{local:%Y%m%d}")
        else:
            value = int(ms * units_per_ms(parsed))
        return str(value) if isinstance(sample, str) else value

    def _instant(self, value: object, now_ms: int) -> int:
        zone = self._naive_zone if isinstance(parse_time(value), datetime) else self._day_zone
        return to_instant(value, zone, now_ms)

    def _day_text(self, ms: int) -> Expression:
        return _bound(to_datetime(ms).date().isoformat())


def _bound(value: object) -> Expression:
    """Without a type, so that the database fits it to the column, be that an enum or a number."""
    return sa.bindparam(None, value, type_=sa.types.NullType())


def _is_timestamp_text(value: object) -> bool:
    return isinstance(value, str) and isinstance(parse_time(value), datetime)


def _as_time(session: Session, text: Expression, sample: object) -> Expression:
    if session.dialect == "sqlite":
        return sa.func.julianday(text)
    return sa.cast(text, sa.DateTime(timezone=getattr(parse_time(sample), "tzinfo", None) is not None))
