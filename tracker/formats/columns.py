"""Columns of text, from any tabular source, rewritten as native JSON records."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec

from tracker.formats.dates import AmbiguousDate, DateOrder, orders_shown, to_iso
from tracker.formats.native import Record

FIELDS = Record.__struct_fields__
_TEXTS = ("pipeline", "run_id", "status", "check", "error")
_COUNTS = ("rows_written", "row_count", "shard_count")
_FLAGS = ("backfill", "reconciled", "source_stalled")
_TIMES = [field for field in FIELDS if field not in _TEXTS + _COUNTS + _FLAGS and not field.endswith("_ms")]

_BLANKS = frozenset(["", "null", "none", "nil", "nan", "nat", "na", "n/a", "#n/a", "<na>", "\\n", "-"])
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "vrai"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "off", "falsch", "faux"], False),
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?")
_GROUPED = re.compile(r"([1-9]\d{0,2}([,.'\u2019_\s])(?:\d{2,3}\2)*\d{3})(?!\2)([.,]\d+)?")
_DECIMAL = re.compile(r"[+-]?\d+(?:[.,](\d+))?(e[+-]?\d\d?)?")
_LONGEST_NUMBER = 40
_encode_lines = msgspec.json.Encoder().encode_lines

Columns = Mapping[str, Sequence[str]]


def cell_text(value: Any) -> str:
    """A typed value, from JSON or Parquet, as a cell."""
    if isinstance(value, float | Decimal):
        # Six decimals, so that the point is not taken to group thousands.
        return f"{value:.6f}".removesuffix(".000000")
    return "" if value is None else str(value).strip()


class ColumnReader:
    """Reads the columns of one file, and remembers what the file has shown about its dates."""

    def __init__(self, date_order: DateOrder | None, *, decimal_comma: bool = False) -> None:
        self._stated_order = date_order
        self._shown_orders: set[DateOrder] = set()
        self._grouping = "." if decimal_comma else ","

    def records(self, columns: Columns) -> tuple[list[bytes], dict[int, ValueError]]:
        """One record for each row, and by position what is wrong with some of them."""
        problems: dict[int, ValueError] = {}
        odd_times = {
            field: {cell for cell in columns[field] if not _ISO.fullmatch(cell)}
            for field in _TIMES
            if field in columns
        }
        for cells in odd_times.values():
            self._shown_orders |= orders_shown(cells)
        converted = [
            self._column(field, cells, odd_times.get(field, set()), problems)
            for field, cells in columns.items()
        ]
        return _encode_lines(map(_row_type(tuple(columns)), *converted)).splitlines(), problems

    def _column(
        self, field: str, cells: Sequence[str], odd_times: set[str], problems: dict[int, ValueError]
    ) -> Sequence[Any]:
        if field in _TEXTS:
            return [cell or None for cell in cells] if "" in cells else cells
        if field in _TIMES:
            shown = next(iter(self._shown_orders)) if len(self._shown_orders) == 1 else None
            read_time = partial(to_iso, order=self._stated_order or shown, is_partition="partition" in field)
            return _convert(field, cells, odd_times, read_time, problems) if odd_times else cells
        if field in _FLAGS:
            return _convert(field, cells, set(cells), _boolean, problems)
        if all(cells) and "".join(cells).isdecimal() and max(map(len, cells)) < _LONGEST_NUMBER:
            return list(map(int, cells))
        plain = [int(cell) if cell.isdecimal() and len(cell) < _LONGEST_NUMBER else cell for cell in cells]
        odd = {cell for cell in plain if type(cell) is str}
        return _convert(field, plain, odd, partial(self._number, field), problems) if odd else plain

    def _number(self, field: str, cell: str) -> int:
        is_time = field.endswith("_ms")
        text = cell.lower().removesuffix("ms" if is_time else "rows").strip()
        if grouped := _GROUPED.fullmatch(text):
            digits, mark, fraction = grouped.groups()
            # A count is whole, so only three zeros can be decimals as well as thousands.
            if mark in ",." and mark != self._grouping and not fraction and text.partition(mark)[2] == "000":
                raise ValueError(f"could be {text[:-4]} or {text[:-4]}000: write it without the {mark!r}")
            text = digits.replace(mark, "") + (fraction or "")
        match = _DECIMAL.fullmatch(text) if len(text) < _LONGEST_NUMBER else None
        if match is None and is_time:
            raise ValueError(f"is not epoch milliseconds; other times belong in {_text_twin(field)}")
        if match is None:
            raise ValueError("is not a number")
        if is_time and match[2] and len(match[1] or "") <= 5:
            raise ValueError("was rounded by a spreadsheet: export the column as whole numbers")
        number = Decimal(text.replace(",", "."))
        if not is_time and number != int(number):
            raise ValueError("is not a whole number")
        return int(number)


def _text_twin(field: str) -> str:
    stem = field.removesuffix("_ms")
    return stem if stem in FIELDS else f"{stem}_at"


def _boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise ValueError("is neither true nor false")
    return _BOOLEANS[cell.lower()]


def _convert(
    field: str,
    cells: Sequence[Any],
    odd: set[str],
    read: Callable[[str], Any],
    problems: dict[int, ValueError],
) -> list[Any]:
    """Replace the `odd` cells by what they mean, reading each spelling once."""
    meanings, errors = {}, {}
    for cell in odd:
        try:
            meanings[cell] = None if cell.lower() in _BLANKS else read(cell)
        except ValueError as error:
            kind = AmbiguousDate if isinstance(error, AmbiguousDate) else ValueError
            errors[cell] = kind(f"{field} {cell[:40]!r} {error}")
    if errors:
        for position, cell in enumerate(cells):
            if cell in errors:
                problems.setdefault(position, errors[cell])
    return list(map(meanings.get, cells, cells))


@lru_cache(maxsize=64)
def _row_type(fields: tuple[str, ...]) -> Callable[..., msgspec.Struct]:
    return msgspec.defstruct("Row", [(field, Any, None) for field in fields], omit_defaults=True, gc=False)
