"""Parquet files as columns of text."""

from collections.abc import Callable, Iterator
from typing import Any

from tracker.formats.columns import Columns, cell_text
from tracker.formats.sources import Source
from tracker.model.errors import UserError


def read_columns(
    source: Source, choose: Callable[[list[str]], dict[str, str]], batch_rows: int
) -> Iterator[Columns]:
    """`choose` is given the file's column names, and says which of them holds each field."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise UserError(f"{source.name} is Parquet: install freshness-tracker[parquet] to read it") from None
    try:
        file = pyarrow.parquet.ParquetFile(source.stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
        chosen = choose(file.schema_arrow.names)
        # Spark's INT96 timestamps are instants, though they carry no zone.
        instants = {column.name for column in file.schema if column.physical_type == "INT96"}
        for batch in file.iter_batches(batch_rows, columns=list(chosen.values()), use_threads=False):
            yield {field: _cells(batch[name], field, name in instants) for field, name in chosen.items()}
    except (pyarrow.ArrowException, OverflowError) as error:
        raise UserError(f"cannot read {source.name} as Parquet: {error}") from None


def _cells(column: Any, field: str, is_instant: bool) -> list[str]:
    from pyarrow import timestamp, types

    kind = column.type
    if types.is_timestamp(kind) and (kind.tz or is_instant):
        column = column.cast(timestamp("ms", "UTC"), safe=False)
        column = column.cast("int64") if field.endswith("_ms") else column
    elif not (types.is_temporal(kind) or types.is_integer(kind) or types.is_binary(kind)):
        return list(map(cell_text, column.to_pylist()))
    cells: list[str] = column.cast("string").fill_null("").to_pylist()
    return cells
