"""The table of pipelines and their maximum age in minutes."""

import json
import re

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.levels import read_whole_minutes
from tracker.formats.contracts.nodes import Node, nearest, shortened
from tracker.formats.sources import Source
from tracker.formats.tables import Table, stream_table
from tracker.model.contracts import Contract, Freshness
from tracker.model.errors import UserError

_REQUIRED = ("pipeline", "max_age_minutes")
_COLUMNS = (*_REQUIRED, "owner", "runbook", "description")
_SPELLINGS = {
    "pipeline_name": "pipeline",
    "max_age_min": "max_age_minutes",
    "max_age_mins": "max_age_minutes",
}
# Columns of event logs and of the status report, which may lie beside the contracts.
_OTHER_TABLES = re.compile(r"run_id|partition_.*|(completed|landed|observed)_(ms|at)|data_age_minutes")
_LIMIT_WORDS = re.compile(r"(^|_)(age|sla|slo|threshold|freshness|minutes)(_|$)")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_AGE_HEADER = re.compile(rb"max.?age.?min", re.IGNORECASE)


def is_contract_table(source: Source) -> bool:
    """Whether it is meant as one, even with a column misspelt. Reads only the file's head."""
    try:
        headers = stream_table(source, _REQUIRED, _SPELLINGS).headers
    except UserError:
        return _AGE_HEADER.search(source.head) is not None
    if any(map(_OTHER_TABLES.fullmatch, headers)):
        return False
    return any(_LIMIT_WORDS.search(header) or nearest(header, ["max_age_minutes"], 0.8) for header in headers)


def read_contract_table(source: Source, into: Collected) -> None:
    table = stream_table(source, _COLUMNS, _SPELLINGS)
    for column in _REQUIRED:
        if column not in table.headers:
            match = nearest(column, table.headers)
            hint = f"is {match!r} meant to be it?" if match else f"the columns are {', '.join(table.headers)}"
            raise UserError(f"{source.name}: a contract table needs the column {column}; {hint}")
    if ignored := [header for header in table.headers if header and header not in _COLUMNS]:
        into.notes.append(f"{source.name}: columns that are not read: {', '.join(ignored)}")
    promises: dict[str, Freshness] = {}
    total_ms = 0
    for line, cells in table.rows:
        if cells[0].startswith("#"):
            continue
        row = dict(zip(table.headers, cells, strict=False))
        age = Node(row["max_age_minutes"], source.name, line, "max_age_minutes")
        if any(cells[len(table.headers) :]):
            raise UserError(
                f"{age.where}: more cells than columns; put quotes around a value with a separator"
            )
        name = Node(row["pipeline"], source.name, line, "pipeline").name()
        if age.text() not in promises:
            promises[age.text()] = Freshness(threshold_ms=_minutes(age, table), whole_minutes=True)
        threshold_ms = promises[age.text()].threshold_ms or 0
        # A spreadsheet's total would become a pipeline that never reports, and so pages.
        if _TOTAL.fullmatch(name) and threshold_ms == total_ms:
            continue
        total_ms += threshold_ms
        contract = Contract(
            name=name,
            owner=row.get("owner") or None,
            runbook=row.get("runbook") or None,
            description=row.get("description") or None,
            freshness=promises[age.text()],
            source=age.where,
        )
        into.add(contract)


def _minutes(age: Node, table: Table) -> int:
    text = age.text()
    if text.isdecimal():
        return read_whole_minutes(age)
    from tracker.formats.columns import ColumnReader

    decimal_mark = "," if table.separator == ";" else "."
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{decimal_mark}]\d{{3}}", text):
        raise age.error(f"the {decimal_mark!r} in {text} could mark decimals or thousands; write it without")
    number = re.sub(r"\s*(m|mins?|minutes?)$", "", text, flags=re.IGNORECASE)
    records, problems = ColumnReader(None, decimal_comma=decimal_mark == ",").records({age.key: [number]})
    minutes = None if problems else json.loads(records[0]).get(age.key)
    if minutes is None:
        raise age.error(f"expected a whole number of minutes, found {shortened(text)!r}")
    return read_whole_minutes(age.holding(str(minutes)))
