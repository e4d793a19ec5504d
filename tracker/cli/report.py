"""freshness report"""

import click
import msgspec

from tracker.cli.options import api_options, duration, format_option, option
from tracker.cli.reporting import MOST_IN_FULL, print_owners, print_reports
from tracker.model.errors import UserError
from tracker.model.times import format_time
from tracker.replay.figures import Report
from tracker.web.client import TrackerApi


@click.command()
@api_options
@option("--window", type=duration, metavar="DURATION", help="Ending now. Default: each contract's window.")
@option("--month", metavar="YYYY-MM", help="A calendar month, in each contract's time zone.")
@option("--pipeline", "pattern", metavar="PATTERN", help="Only these pipelines.")
@option("--owner", help="Only this owner's pipelines.")
@option("--by", type=click.Choice(["pipeline", "owner"]), default="pipeline")
@option("--targets", metavar="0.95,0.99", help="Compare targets and paging policies.")
@format_option()
def report(
    api: TrackerApi | None,
    window: int | None,
    month: str | None,
    pattern: str | None,
    owner: str | None,
    by: str,
    targets: str | None,
    output_format: str,
) -> None:
    """Show a running tracker's SLIs, incidents and budgets, from its stored verdicts."""
    if api is None:
        raise click.UsageError("give --url; for files and topics there is `freshness replay`")
    if month and window is not None:
        raise click.UsageError("give --window or --month, not both")

    def fetch(grid: int) -> list[Report]:
        query = {"month": month, "pipeline": pattern, "owner": owner, "targets": targets}
        return msgspec.convert(api.get("/api/report", window_ms=window, grid=grid, **query), list[Report])

    reports = fetch(0)
    if not reports and (pattern or owner):
        raise UserError("no pipeline matches")
    if output_format == "table" and by == "pipeline" and len(reports) <= MOST_IN_FULL:
        reports = fetch(1)
    if kept_from := max((each.kept_from_ms or 0 for each in reports), default=0):
        note = f"history before {format_time(kept_from)} is beyond the tracker's retention, and not counted"
        click.echo(note, err=True)
    (print_owners if by == "owner" else print_reports)(reports, output_format)
