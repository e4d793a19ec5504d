"""freshness suggest"""

from zoneinfo import available_timezones

import click

from tracker.cli.history import History, history_options
from tracker.cli.options import instant, option
from tracker.replay.suggest.passes import reading_contracts, suggest_contracts


def _zone(text: str) -> str:
    for name in available_timezones():
        if name.lower() == text.lower():
            return name
    raise ValueError(f"{text!r} is not an IANA time zone such as Europe/Berlin")


@click.command()
@option("--timezone", type=_zone, default="UTC", help="Of days, deadlines and times without an offset.")
@option("--since", type=instant, metavar="TIME", help="Ignore earlier events.")
@option("--until", type=instant, metavar="TIME", help="Ignore later events.")
@history_options
def suggest(history: History, timezone: str, since: int | None, until: int | None) -> None:
    """Print contracts that the history in FILES, or in Kafka, supports.

    Beside each promise stand the pages that it would have caused.
    """
    text = suggest_contracts(
        history.events(reading_contracts(timezone)),
        timezone,
        since_ms=since,
        until_ms=until,
        skip_refused=history.options.skip_invalid or not history.files,
        note=history.options.note,
    )
    click.echo(text, nl=False)
