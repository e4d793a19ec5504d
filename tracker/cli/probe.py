"""freshness probe"""

import asyncio
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracker.cli.logs import log_options
from tracker.cli.options import (
    api_options,
    contracts_option,
    format_option,
    kafka_options,
    option,
    require_one,
)
from tracker.cli.output import print_json, print_rows
from tracker.formats.contracts import load_contracts
from tracker.formats.contracts.probes import check_probes
from tracker.probes import findings, outbox
from tracker.probes.assembly import DEFAULT_MAX_CONNECTIONS
from tracker.probes.runner import Plan, run_forever, run_once
from tracker.stream.cluster import Cluster, Topics

if TYPE_CHECKING:
    from tracker.web.client import TrackerApi


@click.command()
@contracts_option()
@option(
    "--once", is_flag=True, help="Run each check once and print what it saw. Publishing is then optional."
)
@option("--only", multiple=True, metavar="PATTERN", help="Only these pipelines' probes. May repeat.")
@option("--restores/--no-restores", default=True, help="Whether to run the restore tests.")
@option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="freshness-probe",
    help="Keeps what a restart needs: partitions seen, restore times and unsent events.",
)
@option("--listen", default="127.0.0.1:6068", metavar="HOST:PORT", help="Serves the probe's own /metrics.")
@option(
    "--max-connections", type=click.IntRange(1), default=DEFAULT_MAX_CONNECTIONS, help="To each database."
)
@format_option()
@api_options
@kafka_options
@log_options
def probe(
    *,
    contract_paths: tuple[Path, ...],
    once: bool,
    only: tuple[str, ...],
    restores: bool,
    state_dir: Path,
    listen: str,
    max_connections: int,
    output_format: str,
    api: "TrackerApi | None",
    cluster: Cluster | None,
    topics: Topics,
) -> None:
    """Run the probes that the contracts declare, and publish what they see to --broker or --url."""
    if not once or (api and cluster):
        require_one(broker=cluster, url=api)
    # It logs every attempt to reconnect, with the address; the checks report each failure once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    contracts = load_contracts(contract_paths)
    check_probes(contracts)
    plan = Plan(contracts, state_dir, only, restores, cluster, max_connections)
    destination = outbox.to_kafka(cluster, topics) if cluster else outbox.to_tracker(api) if api else None
    if destination and not once:
        asyncio.run(run_forever(plan, destination, listen))
        return
    seen = asyncio.run(run_once(plan, destination))
    if output_format == "json":
        print_json(findings.sorted_events(seen))
    else:
        print_rows(findings.rows_of(seen), output_format, findings.COLUMNS)
