"""freshness notify"""

import asyncio
from pathlib import Path

import click

from tracker.cli.logs import log_options
from tracker.cli.options import api_options, host_and_port, kafka_options, option, require_one
from tracker.notify.routes import Routing
from tracker.notify.routes_file import load_routing
from tracker.notify.sources import source_of
from tracker.stream.cluster import Cluster, Topics
from tracker.web.client import TrackerApi


@click.command()
@option(
    "--routes", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Receivers and routes."
)
@option(
    "--alertmanager", multiple=True, metavar="URL", help="Gets every page and ticket. Name each instance."
)
@option("--webhook", multiple=True, metavar="URL", help="Gets every page and ticket as JSON. May repeat.")
@option("--apprise", multiple=True, metavar="URL", help="Chat or mail, such as slack://A/B/C. May repeat.")
@option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="freshness-notify",
    help="Keeps the queues and the open alerts.",
)
@option("--group", help="The consumer group. Default: APP_ID.notify.")
@option(
    "--metrics-listen",
    type=host_and_port,
    metavar="HOST:PORT",
    help="Serve the notifier's own /metrics and /healthz.",
)
@option("--check", is_flag=True, help="Validate the receivers and routes, and exit.")
@api_options
@kafka_options
@log_options
def notify(
    routes: Path | None,
    state_dir: Path,
    group: str | None,
    metrics_listen: tuple[str, int] | None,
    check: bool,
    api: TrackerApi | None,
    cluster: Cluster | None,
    topics: Topics,
    alertmanager: tuple[str, ...],
    webhook: tuple[str, ...],
    apprise: tuple[str, ...],
) -> None:
    """Deliver pages, tickets and their resolutions to Alertmanager, webhooks, chat and mail."""
    from tracker.notify.notifier import receivers_of, run_notifier

    routing = load_routing(routes) if routes else Routing([], [])
    routing = routing.with_shortcuts({"alertmanager": alertmanager, "webhook": webhook, "apprise": apprise})
    if not routing.targets:
        raise click.UsageError("give --routes, --alertmanager, --webhook or --apprise")
    receivers = receivers_of(routing, topics.app_id)
    if check:
        click.echo(f"valid: delivers to {', '.join(receivers)}")
        return
    require_one(broker=cluster, url=api)
    source = source_of(api, cluster, topics, group or f"{topics.app_id}.notify")
    asyncio.run(run_notifier(source, routing, receivers, state_dir, metrics_listen))
