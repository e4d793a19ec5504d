from urllib.parse import quote

import click

from tracker.cli.options import api_options
from tracker.cli.output import printable
from tracker.cli.snooze import ON_THIS_MACHINE
from tracker.web.client import TrackerApi


@click.command(context_settings=ON_THIS_MACHINE)
@click.argument("name")
@api_options
def retire(name: str, api: TrackerApi) -> None:
    """Stop watching a pipeline: resolve its alerts and drop its metrics.

    Its history is kept, and a newer event from it brings it back.
    """
    api.request("DELETE", f"/api/pipelines/{quote(name, safe='')}")
    click.echo(f"retired {printable(name)}; a newer event from it brings it back", err=True)
