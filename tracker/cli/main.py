"""The `freshness` command. Each subcommand is imported only when it runs, to keep start-up short."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from tracker.model.errors import UserError

COMMANDS = {
    "run": "Run the live tracker, on Kafka or standalone.",
    "status": "Show each pipeline's data age, breaching first.",
    "replay": "Run history through the rules: SLIs, incidents and budget.",
    "explain": "Say why a pipeline is in its state, and what is due next.",
    "report": "Show a running tracker's SLIs for a window or a month.",
    "suggest": "Write contracts that history supports.",
    "check": "Validate contracts and show how each was understood.",
    "send": "Publish events from files.",
    "alerts": "Print alerts.",
    "notify": "Deliver alerts to Alertmanager, webhooks, chat and mail.",
    "probe": "Measure from the reader's side: tracers, SQL and restore tests.",
    "snooze": "Silence pages for a while.",
    "retire": "Stop watching a pipeline.",
    "topics": "Create or verify the Kafka topics.",
    "demo": "Watch example traffic breach and recover.",
}


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"tracker.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise BadInput(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="freshness-tracker")
def main() -> None:
    """Watch the age of your data. Every option also reads FRESHNESS_<OPTION>."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale: an escape for a character that it lacks would not be JSON.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
