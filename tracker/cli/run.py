from pathlib import Path

import click
import uvloop

from tracker.cli.logs import log_options
from tracker.cli.options import (
    contracts_option,
    duration,
    kafka_options,
    listen_option,
    option,
    shards_option,
)
from tracker.live.contracts import WatchedContracts
from tracker.live.shell import Shell
from tracker.stream.cluster import Cluster, Topics
from tracker.web.server import Listen, serve


@click.command()
@contracts_option()
@option("--data-dir", type=click.Path(file_okay=False, path_type=Path), default="freshness-data")
@listen_option()
@option("--token", help="Required of API and page requests once set. Prefer FRESHNESS_TOKEN.")
@option("--retention", type=duration, default="90d", help="History kept; at least the SLO window and a week.")
@kafka_options
@shards_option()
@option("--standbys", type=click.IntRange(0), default=1, help="Warm copies of each shard on other workers.")
@option("--advertise", metavar="URL", help="Where the other workers reach this one. Default: from --listen.")
@log_options
def run(
    contract_paths: tuple[Path, ...],
    data_dir: Path,
    listen: tuple[str, int],
    token: str | None,
    retention: int,
    cluster: Cluster | None,
    topics: Topics,
    shards: int,
    standbys: int,
    advertise: str | None,
) -> None:
    """Run the live tracker.

    With --broker it is a worker that reads events from Kafka and writes alerts to a topic. Without, it
    takes events at POST /events and prints alerts as JSON Lines.
    """
    address, contracts = Listen(*listen, token), WatchedContracts(contract_paths)
    shell: Shell
    if cluster is None:
        from tracker.standalone.server import Standalone

        shell = Standalone(contracts, data_dir, retention)
    else:
        from tracker.stream.worker import Settings, Worker

        url = advertise or address.reachable_url
        shell = Worker(contracts, retention, Settings(cluster, topics, data_dir, url, shards, standbys))
    uvloop.run(serve(shell, address))
