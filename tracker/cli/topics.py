import asyncio
from dataclasses import asdict

import click

from tracker.cli.logs import log_options
from tracker.cli.options import format_option, kafka_options, require_one, shards_option
from tracker.cli.output import print_rows
from tracker.model.errors import UserError
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.topics import Finding, check_topics, ensure_topics


@click.command()
@click.argument("action", type=click.Choice(["create", "check"]))
@kafka_options
@shards_option()
@format_option()
@log_options
def topics(action: str, cluster: Cluster | None, topics: Topics, shards: int, output_format: str) -> None:
    """Create the missing Kafka topics, or check that the existing ones are set up to work."""
    require_one(broker=cluster)

    async def act(cluster: Cluster) -> list[Finding]:
        async with cluster.explaining_errors():
            if action == "create":
                await ensure_topics(cluster, topics, shards)
            return await check_topics(cluster, topics)

    assert cluster is not None
    findings = asyncio.run(act(cluster))
    rows = [asdict(finding) for finding in findings]
    print_rows(rows, output_format, list(rows[0]))
    if broken := [finding.topic for finding in findings if finding.problem]:
        raise UserError(f"not usable as they are: {', '.join(broken)}")
