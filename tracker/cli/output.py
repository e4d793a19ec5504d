"""Rows on stdout as a table, JSON or CSV."""

import csv
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec


def printable(text: str) -> str:
    """Keep users' text from acting as terminal escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: str, columns: Sequence[str]) -> None:
    """JSON has every field of the rows; the table and CSV have `columns`."""
    if output_format == "json":
        print_json(rows)
    elif output_format == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_spreadsheet_cell(row.get(column)) for column in columns] for row in rows)
    else:
        _print_table(rows, columns)


def _cell(value: Any, absent: str) -> str:
    if value is None:
        return absent
    return str(value).lower() if isinstance(value, bool) else str(value)


def _spreadsheet_cell(value: Any) -> str:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return _cell(value, "")


def _print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    # Not rich's table: that takes seconds on 10,000 rows, and cuts names to fit the terminal.
    padded = []
    for column in columns:
        values = [row.get(column) for row in rows]
        cells = [column, *(printable(_cell(value, "-")) for value in values)]
        width = max(map(len, cells))
        numeric = any(type(value) in (int, float) for value in values)
        padded.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    print("\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True)))
