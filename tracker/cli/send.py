from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracker.cli.inputs import read_options
from tracker.cli.options import api_options, kafka_options, require_one
from tracker.formats.files import ReadOptions
from tracker.formats.parcels import checked_parcels

if TYPE_CHECKING:
    from tracker.stream.cluster import Cluster, Topics
    from tracker.web.client import TrackerApi


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path))
@api_options
@read_options
@kafka_options
def send(
    files: tuple[Path, ...],
    api: "TrackerApi | None",
    cluster: "Cluster | None",
    topics: "Topics",
    read_options: ReadOptions,
) -> None:
    """Publish events from files; - is stdin.

    Reads CSV, TSV, JSON, JSON Lines, Parquet, OpenLineage and dbt artifacts. Nothing is sent until all the
    input has been checked, and sending the same events twice is harmless.
    """
    require_one(broker=cluster, url=api)
    sent = refused = 0
    with checked_parcels(files, read_options) as parcels:
        if api:
            from tracker.web.sending import post_parcels

            sent, refused = post_parcels(api, parcels, skip_invalid=read_options.skip_invalid)
        elif cluster:
            import asyncio

            from tracker.stream.publish import publish_parcels

            sent = asyncio.run(publish_parcels(cluster, topics, parcels))
    refusals = f"; the tracker refused {refused}" if refused else ""
    click.echo(f"sent {sent} {'event' if sent == 1 else 'events'}{refusals}", err=True)
