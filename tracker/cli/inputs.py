"""Options of the commands that read event files."""

from functools import wraps
from typing import Any

import click

from tracker.cli.options import Handler, option
from tracker.formats.columns import FIELDS
from tracker.formats.dates import DateOrder
from tracker.formats.files import ReadOptions
from tracker.formats.tables import column_name


def _mapping(text: str) -> tuple[str, str]:
    """The column and its field. Which side is the field is nearly always plain, so either may be."""
    left, _, right = map(column_name, text.partition("="))
    if left in FIELDS and right:
        return right, left
    if right in FIELDS and left:
        return left, right
    raise click.BadParameter(f"write FIELD=COLUMN, with a field out of {', '.join(FIELDS)}")


def read_options(handler: Handler) -> Handler:
    """Gives the handler `read_options`."""

    @option(
        "--map",
        "mappings",
        type=_mapping,
        multiple=True,
        metavar="FIELD=COLUMN",
        help="Read a field from a column of another name. May repeat.",
    )
    @option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read dates such as 01/02/2026.")
    @option("--skip-invalid", is_flag=True, help="Count bad rows and go on, instead of stopping.")
    @wraps(handler)
    def with_options(
        mappings: tuple[tuple[str, str], ...], date_order: DateOrder | None, skip_invalid: bool, **rest: Any
    ) -> Any:
        return handler(read_options=ReadOptions(dict(mappings), skip_invalid, date_order), **rest)

    return with_options
