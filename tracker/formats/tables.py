"""Delimited text as people save it: any usual separator, titles above the header, blank rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tracker.formats.sources import Source, open_source
from tracker.model.errors import UserError
from tracker.model.limits import MAX_EVENT_BYTES

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 100
# What comes along when a table is copied from a terminal or a chat.
_DECORATION = re.compile(r"```|[-+=]+|\(\d+ rows?( affected)?\)")


class Table(NamedTuple):
    headers: list[str]
    # Line number and cells. Cells are trimmed, and a row has at least as many as there are headers.
    rows: Iterator[tuple[int, list[str]]]
    separator: str


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """`Run ID`, `runId` and `RUN-ID` are all `run_id`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text)
    return "_".join(re.findall(r"[^\W_]+", words.lower()))


def read_table(path: Path, known: Collection[str]) -> Table:
    """Read a small table whole. Its header is the line that names most of the `known` columns."""
    with open_source(path) as source:
        table = stream_table(source, known)
        return table._replace(rows=iter(list(table.rows)))


def stream_table(source: Source, known: Collection[str], renamed: Mapping[str, str] | None = None) -> Table:
    """`renamed` gives the names that some of the file's columns stand for."""
    header_line, separator, headers = _find_header(source, known, renamed or {})
    for name in known:
        if headers.count(name) > 1:
            raise UserError(f"{source.name}:{header_line}: there are two columns named {name}")
    return Table(headers, _rows(source, header_line, separator, headers), separator)


def _find_header(
    source: Source, known: Collection[str], renamed: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    lines = list(
        islice(io.StringIO(source.head.decode(errors="replace"), newline=None), _HEADER_WITHIN_LINES)
    )
    best, most = None, 0
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            if separator not in line or len(line) > MAX_EVENT_BYTES:
                continue
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [renamed.get(name, name) for name in map(column_name, cells)]
            if (count := sum(name in known for name in set(names))) > most:
                best, most = (number, separator, names), count
        # A title may happen to hold a column's name, but not three.
        if most >= 3:
            break
    if best is None:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise UserError(
            f"{source.name}: no header row names a known column ({', '.join(islice(known, 6))});"
            f" the file begins with {first[:200]!r}"
        )
    return best


def _lines(source: Source) -> Iterator[str]:
    text = io.TextIOWrapper(source.stream, "utf-8", newline=None)
    number = 0
    while line := text.readline(MAX_EVENT_BYTES + 1):
        number += 1
        if len(line) > MAX_EVENT_BYTES:
            raise UserError(f"{source.name}:{number}: the line is over the limit of {MAX_EVENT_BYTES} bytes")
        yield line


def _rows(
    source: Source, header_line: int, separator: str, headers: list[str]
) -> Iterator[tuple[int, list[str]]]:
    lines = _lines(source)
    header_text = next(islice(lines, header_line - 1, None))
    header = [cell.strip() for cell in next(csv.reader([header_text], delimiter=separator))]
    # Strict, or a quote left open would swallow all later rows without a word.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width = len(headers)
    line = header_line + 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            # Exports that were joined end to end repeat their header.
            if any(cells) and cells != header:
                if len(cells) >= width:
                    yield line, cells
                elif not _DECORATION.fullmatch("".join(cells)):
                    yield line, cells + [""] * (width - len(cells))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{source.name}:{line}: {error}; is a quote left open?") from None
