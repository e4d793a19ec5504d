"""One file of any format as batches of JSON records, each with its place in the file."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from tracker.formats import jsontext
from tracker.formats.columns import FIELDS, ColumnReader, Columns, cell_text
from tracker.formats.dates import AmbiguousDate, DateOrder
from tracker.formats.native import UNREADABLE
from tracker.formats.sources import PARQUET_MAGIC, Source
from tracker.formats.tables import column_name, stream_table
from tracker.model.errors import UserError

BATCH_ROWS = 4096
_KEYS_FROM_RECORDS = 500
_WHEN = ("completed_ms", "completed_at", "landed_ms", "landed_at", "observed_ms", "observed_at")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Batch(NamedTuple):
    # Line numbers; for Parquet, row numbers.
    places: Sequence[int]
    values: list[bytes]
    # By position: what is already known to be wrong with a record.
    problems: Mapping[int, str] = {}
    is_lineage: bool = False
    # JSON as it was in the file, which `respell` may yet make sense of.
    is_verbatim: bool = False


class FileReader:
    """`renamed` gives the field that a column stands for, by the column's normalised name."""

    def __init__(self, source: Source, renamed: Mapping[str, str], date_order: DateOrder | None) -> None:
        self._source = source
        self._renamed = renamed
        self._date_order = date_order
        self._columns = ColumnReader(date_order)
        self.names_seen: set[str] = set()
        self.why_empty = "it has no rows"

    def batches(self) -> Iterator[Batch]:
        if self._source.head.startswith(PARQUET_MAGIC):
            return self._parquet()
        if not self._source.head.strip():
            return iter(())
        return self._json() if jsontext.is_json(self._source) else self._table()

    def respell(self, places: Sequence[int], values: Sequence[bytes]) -> Batch:
        """Read JSON objects as loosely as the rows of a table. Anything else is left as it is."""
        rows = {}
        for position, value in enumerate(values):
            members = _members(value)
            try:
                chosen = self._choose(list(members)).items()
                row = {field: msgspec.json.decode(members[key]) for field, key in chosen}
            except UNREADABLE:
                continue
            if row and not any(isinstance(cell, list | dict) for cell in row.values()):
                rows[position] = row
        if not rows:
            return Batch(places, list(values))
        fields = dict.fromkeys(chain.from_iterable(rows.values()))
        columns = {field: [cell_text(row.get(field)) for row in rows.values()] for field in fields}
        positions = list(rows)
        batch = self._batch([places[position] for position in positions], columns)
        rewritten = dict(zip(positions, batch.values, strict=True))
        problems = {positions[index]: reason for index, reason in batch.problems.items()}
        return Batch(places, [rewritten.get(at, value) for at, value in enumerate(values)], problems)

    def _choose(self, headers: list[str]) -> dict[str, str]:
        """Which header holds each field. A renamed column displaces one that has the field's own name."""
        names = {column_name(header): header for header in headers}
        self.names_seen.update(names.keys() & self._renamed.keys())
        own = {name: header for name, header in names.items() if name in FIELDS and name not in self._renamed}
        return own | {field: names[name] for name, field in self._renamed.items() if name in names}

    def _choose_columns(self, headers: list[str]) -> dict[str, str]:
        chosen = self._choose(headers)
        for needed in (("pipeline",), _WHEN):
            if not any(field in chosen for field in needed):
                raise UserError(
                    f"{self._source.name}: there is no column {' or '.join(needed)} among"
                    f" {', '.join(filter(None, headers))[:500]!r}; name it with --map FIELD=COLUMN"
                )
        return chosen

    def _batch(self, places: Sequence[int], columns: Columns) -> Batch:
        values, problems = self._columns.records(columns)
        for position, problem in sorted(problems.items()):
            # Skipping these would drop the first twelve days of every month.
            if isinstance(problem, AmbiguousDate):
                raise UserError(f"{self._source.name}:{places[position]}: {problem}")
        return Batch(places, values, {position: str(problem) for position, problem in problems.items()})

    def _table(self) -> Iterator[Batch]:
        headers, rows, separator = stream_table(self._source, [*FIELDS, *self._renamed])
        self._columns = ColumnReader(self._date_order, decimal_comma=separator == ";")
        indexes = {field: headers.index(name) for field, name in self._choose_columns(headers).items()}
        width = len(headers)
        while chunk := list(islice(rows, BATCH_ROWS)):
            if _is_total(chunk[-1][1], indexes):
                chunk.pop()
            if not chunk:
                continue
            places, cells = zip(*chunk, strict=True)
            by_index = list(zip(*cells, strict=False))
            batch = self._batch(places, {field: by_index[index] for field, index in indexes.items()})
            if max(map(len, cells)) > width:
                reason = f"the row has more cells than the header's {width}; is a {separator!r} not quoted?"
                overfull = {at: reason for at, row in enumerate(cells) if any(row[width:])}
                batch = batch._replace(problems={**batch.problems, **overfull})
            yield batch

    def _parquet(self) -> Iterator[Batch]:
        from tracker.formats.parquet import read_columns

        first = 1
        for columns in read_columns(self._source, self._choose_columns, BATCH_ROWS):
            count = len(columns["pipeline"])
            yield self._batch(range(first, first + count), columns)
            first += count

    def _json(self) -> Iterator[Batch]:
        records: Iterable[jsontext.Records] = jsontext.read_records(self._source)
        first = next(iter(records), None)
        if first is None:
            return
        members = _first_object(first[1])
        if b'"dbt_schema_version"' in bytes(members.get("metadata", b"")):
            yield from self._dbt(chain([first], records))
            return
        if wrapper := self._wrapper(members):
            records = _unwrap(chain([first], records), wrapper)
            first = next(records)
        # Not the first record's keys alone: a failed run often has no count and no watermark.
        keys = {key for value in first[1][:_KEYS_FROM_RECORDS] for key in _members(value)}
        chosen = self._choose(sorted(keys))
        is_lineage = "eventTime" in keys and "pipeline" not in chosen
        is_respelled = self._renamed or any(key not in FIELDS and column_name(key) in FIELDS for key in keys)
        for places, values in chain([first], records):
            if is_respelled and not is_lineage:
                yield self.respell(places, values)
            else:
                yield Batch(places, values, is_lineage=is_lineage, is_verbatim=not is_lineage)

    def _wrapper(self, members: Mapping[str, msgspec.Raw]) -> str | None:
        """APIs answer with an object such as {"events": [...], "total": 3}."""
        if "eventTime" in members or "pipeline" in self._choose(list(members)):
            return None
        lists = [key for key, value in members.items() if re.match(rb"\[\s*\{", memoryview(value))]
        return lists[0] if len(lists) == 1 else None

    def _dbt(self, records: Iterable[jsontext.Records]) -> Iterator[Batch]:
        from tracker.formats.dbt import read_artifact

        for places, documents in records:
            for place, document in zip(places, documents, strict=True):
                try:
                    values, self.why_empty = read_artifact(document)
                except ValueError as error:
                    raise UserError(f"{self._source.name}:{place}: {error}") from None
                yield Batch([place] * len(values), values)


def _is_total(cells: list[str], indexes: Mapping[str, int]) -> bool:
    """A spreadsheet's last row: it begins with "Total", and names no run, partition or observation."""
    naming = [
        index for field, index in indexes.items() if field.startswith(("run_", "partition", "observed"))
    ]
    return bool(_TOTAL.fullmatch(cells[0])) and not any(cells[index] for index in naming if index)


def _members(value: bytes) -> dict[str, Any]:
    try:
        return _decode_object(value)
    except UNREADABLE:
        return {}


def _first_object(values: Sequence[bytes]) -> dict[str, Any]:
    return next(filter(None, map(_members, values[:10])), {})


def _unwrap(records: Iterable[jsontext.Records], key: str) -> Iterator[jsontext.Records]:
    for places, documents in records:
        for place, document in zip(places, documents, strict=True):
            values = jsontext.split_records(bytes(_members(document).get(key, document)))
            yield [place] * len(values), values
