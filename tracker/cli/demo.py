import time

import click
import uvloop

from tracker.cli.options import duration, kafka_options, option
from tracker.cli.output import printable
from tracker.demo import harborlight, stage
from tracker.model.alerts import Alert
from tracker.stream.cluster import Cluster, Topics


def seconds_or_duration(text: str) -> int:
    return duration(f"{text}s" if text.isdecimal() else text)


@click.group(invoke_without_command=True, subcommand_metavar="[harborlight]")
@option("--duration", "duration_ms", type=seconds_or_duration, metavar="30s", help="Default: until Ctrl-C.")
@option("--port", type=click.IntRange(0, 65535), default=6066, help="On loopback; another if it is taken.")
@kafka_options
def demo(duration_ms: int | None, port: int, cluster: Cluster | None, topics: Topics) -> None:
    """Watch example traffic breach and recover, on a tracker that keeps nothing.

    With --broker it starts no tracker, and only publishes the traffic.
    """
    if click.get_current_context().invoked_subcommand:
        return
    if cluster is None:
        uvloop.run(stage.play_standalone(port, duration_ms, _introduce, _narrate))
    else:
        click.echo(f"publishing example traffic; its contracts are in {stage.CONTRACTS}", err=True)
        uvloop.run(stage.play_to_kafka(cluster, topics, duration_ms))


@demo.command("harborlight", context_settings={"ignore_unknown_options": True})
@click.argument("replay_options", nargs=-1, type=click.UNPROCESSED)
def replay_harborlight(replay_options: tuple[str, ...]) -> None:
    """Replay thirty nights of one hourly pipeline.

    Takes the options of `freshness replay`, such as --html FILE.
    """
    from tracker.cli.replay import replay

    example = [*harborlight.EVENTS, "--contracts", harborlight.CONTRACTS, "--until", harborlight.END_MS]
    replay.main(
        [*map(str, example), "--targets", "0.95,0.97,0.99,0.999", *replay_options], "freshness replay"
    )


def _introduce(url: str) -> None:
    click.echo(
        f"Live pages:     {click.style(url + '/', bold=True)}\n"
        f"Thirty nights:  {url}/pipeline?name=orders  (as a report: freshness demo harborlight)\n\n"
        "Example pipelines are running, and will get into trouble every minute. Ctrl-C stops them.\n"
    )


def _narrate(alert: Alert) -> None:
    if alert.state == "resolved":
        label, colour = "recovered", "green"
    elif alert.held_by:
        label, colour = "held", "cyan"
    else:
        label, colour = alert.type.replace("_", " "), "red" if alert.page else "yellow"
    clock = time.strftime("%H:%M:%S", time.localtime(alert.at_ms / 1000))
    outcome = f"[pages {alert.owner}]" if alert.page else "[no page]" if label == "held" else ""
    line = printable(f"{alert.summary} {outcome}".rstrip())
    click.echo(f"{clock}  {click.style(f'{label.upper():<14}', fg=colour, bold=True)}  {line}")
