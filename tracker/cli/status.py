from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from tracker.cli.moment import moment_options
from tracker.cli.options import format_option
from tracker.cli.output import print_rows
from tracker.core.views import on_call_order, status_of
from tracker.formats.files import ReadOptions, read_events
from tracker.model.contracts import ContractSet
from tracker.replay.driver import replayed

if TYPE_CHECKING:
    from tracker.web.client import TrackerApi

COLUMNS = ("pipeline", "state", "max_age_minutes", "data_age_minutes", "in_breach", "silent_success_runs")


@click.command()
@moment_options
@format_option()
def status(
    files: tuple[Path, ...],
    contracts: ContractSet | None,
    now: int,
    api: "TrackerApi | None",
    read_options: ReadOptions,
    output_format: str,
) -> None:
    """Show each pipeline's data age, from event FILES or from a running tracker.

    Breaching pipelines come first, then the oldest data. Exits 1 if any is in breach.
    """
    rows: list[dict[str, Any]]
    if contracts is not None:
        for note in contracts.notes:
            read_options.note(note)
        skipped = read_options.note if read_options.skip_invalid else None
        events = read_events(files, contracts, read_options)
        with replayed(
            events, contracts, until_ms=now, on_refusal=skipped, on_note=read_options.note
        ) as engine:
            rows = msgspec.to_builtins(on_call_order(status_of(p, now) for p in engine.pipelines.values()))
    else:
        assert api is not None
        rows = api.get("/api/pipelines")
    print_rows(rows, output_format, (*COLUMNS, "cause" if output_format == "table" else "watermark_ms"))
    if any(row["in_breach"] for row in rows):
        raise click.exceptions.Exit(1)
