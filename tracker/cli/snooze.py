from typing import Any
from urllib.parse import quote

import click
import orjson

from tracker.cli.options import api_options, duration, format_option, option
from tracker.cli.output import print_rows
from tracker.model.contracts import compile_pattern
from tracker.model.times import format_time
from tracker.web.client import TrackerApi

ON_THIS_MACHINE = {"default_map": {"url": "http://127.0.0.1:6066"}}


@click.command(context_settings=ON_THIS_MACHINE)
@click.argument("words", nargs=-1, required=True, metavar="PATTERN | list | cancel ID")
@option("--for", "duration_ms", type=duration, metavar="6h", help="How long, up to 90d.")
@option("--reason", help="For whoever wonders why it is quiet.")
@api_options
@format_option()
def snooze(
    words: tuple[str, ...], duration_ms: int | None, reason: str | None, api: TrackerApi, output_format: str
) -> None:
    """Hold the alerts of the pipelines that match PATTERN, in which * and ? are wildcards.

    The SLIs go on counting, and what is still open when the snooze ends pages then.

    \b
    freshness snooze 'raw_*' --for 6h --reason 'warehouse migration'
    freshness snooze list
    freshness snooze cancel ID
    """
    # With --for, even `list` is a pipeline's name.
    source = click.get_current_context().get_parameter_source("duration_ms")
    is_new = source is click.core.ParameterSource.COMMANDLINE
    match words:
        case ["list"] if not is_new:
            _print(api.get("/api/snoozes"), output_format)
        case ["cancel", snooze_id] if not is_new:
            api.request("DELETE", f"/api/snoozes/{quote(snooze_id, safe='')}")
            click.echo(f"cancelled {snooze_id}", err=True)
        case ["cancel"] if not is_new:
            raise click.UsageError("cancel needs an ID from `freshness snooze list`")
        case [pattern]:
            if not (duration_ms and reason):
                raise click.UsageError("a snooze needs a length and a reason: --for 6h --reason TEXT")
            matches = compile_pattern(pattern).match
            count = sum(bool(matches(row["pipeline"])) for row in api.get("/api/pipelines"))
            wish = {"pattern": pattern, "duration_ms": duration_ms, "reason": reason}
            _print([api.request("POST", "/api/snoozes", orjson.dumps(wish))], output_format)
            click.echo(f"pipelines whose names match now: {count or 'none'}", err=True)
        case _:
            raise click.UsageError("give one PATTERN, in quotes so that the shell leaves its * alone")


def _print(snoozes: list[dict[str, Any]], output_format: str) -> None:
    rows = [each | {"until": format_time(each["until_ms"])} for each in snoozes]
    print_rows(
        sorted(rows, key=lambda row: row["until"]), output_format, ("id", "pattern", "until", "reason")
    )
