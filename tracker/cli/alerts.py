"""freshness alerts"""

import asyncio
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import click
import msgspec

from tracker.cli.options import api_options, format_option, kafka_options, option, require_one
from tracker.cli.output import print_json, print_rows, printable
from tracker.model.alerts import Alert
from tracker.model.times import format_time
from tracker.notify.sources import recent_from_api, source_of, tail
from tracker.stream.cluster import Cluster, Topics
from tracker.web.client import TrackerApi

COLUMNS = ("at", "state", "severity", "held_by", "type", "pipeline", "summary")
# A followed table cannot measure its columns first.
_FOLLOWED_LINE = "{:20}  {:8}  {:8}  {:11}  {:20}  {:24}  {}"


@click.command()
@option("--follow", is_flag=True, help="Keep printing as alerts come. JSON is then one object a line.")
@option("--pipeline", help="Only this pipeline's alerts.")
@option("--limit", type=click.IntRange(min=1), default=1000, help="How many of the most recent to print.")
@format_option()
@api_options
@kafka_options
def alerts(
    follow: bool,
    pipeline: str | None,
    limit: int,
    output_format: str,
    api: TrackerApi | None,
    cluster: Cluster | None,
    topics: Topics,
) -> None:
    """Print alerts, oldest first."""
    require_one(broker=cluster, url=api)

    def print_all(found: list[Alert]) -> None:
        if output_format == "json":
            print_json(found)
        else:
            print_rows([_row(alert) for alert in found], output_format, COLUMNS)
        if len(found) == limit:
            click.echo(f"These are the last {limit}; --limit shows more.", err=True)

    if api and not follow:
        print_all(recent_from_api(api, pipeline, limit))
        return
    show = _follower(output_format) if follow else print_all
    with suppress(KeyboardInterrupt):
        asyncio.run(tail(source_of(api, cluster, topics), pipeline, limit, show, follow=follow))


def _row(alert: Alert) -> dict[str, Any]:
    return {"at": format_time(alert.at_ms), **msgspec.structs.asdict(alert)}


def _follower(output_format: str) -> Callable[[list[Alert]], None]:
    if output_format == "csv":
        print_rows([], "csv", COLUMNS)
    elif output_format == "table":
        print(_FOLLOWED_LINE.format(*COLUMNS))

    def show(found: list[Alert]) -> None:
        if output_format == "json":
            print(msgspec.json.Encoder().encode_lines(found).decode(), end="")
        elif output_format == "csv":
            with redirect_stdout(io.StringIO()) as text:
                print_rows([_row(alert) for alert in found], "csv", COLUMNS)
            print(text.getvalue().partition("\n")[2], end="")
        else:
            for row in map(_row, found):
                print(_FOLLOWED_LINE.format(*(printable(row[column] or "-") for column in COLUMNS)))
        sys.stdout.flush()

    return show
