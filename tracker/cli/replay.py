"""freshness replay"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import click
import msgspec

from tracker.cli.history import History, history_options
from tracker.cli.options import contracts_option, format_option, instant, option
from tracker.cli.reporting import MOST_IN_FULL, print_reports
from tracker.formats.contracts import contract_files, load_contracts
from tracker.model.alerts import Alert
from tracker.model.errors import UserError
from tracker.replay.figures import report_of
from tracker.replay.selection import matching, parse_targets

_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@contracts_option()
@option("--since", type=instant, metavar="TIME", help="Count from here. Earlier events only set the scene.")
@option("--until", type=instant, metavar="TIME", help="Ignore later events. Default: the last event.")
@option("--pipeline", "patterns", multiple=True, metavar="PATTERN", help="Report on these only. May repeat.")
@option("--targets", type=parse_targets, metavar="0.95,0.99", help="Compare targets and paging policies.")
@option("--alerts", "alerts_file", type=_OUTPUT_FILE, help="Write the alerts here, as JSON Lines.")
@option("--html", "html_file", type=_OUTPUT_FILE, help="Write the report here too, as one page with charts.")
@format_option()
@history_options
def replay(
    history: History,
    contract_paths: tuple[Path, ...],
    since: int | None,
    until: int | None,
    patterns: tuple[str, ...],
    targets: list[Fraction] | None,
    alerts_file: Path | None,
    html_file: Path | None,
    output_format: str,
) -> None:
    """Run history through the rules, from event FILES or from Kafka. Nothing live is changed."""
    _check_outputs(
        {"--alerts": alerts_file, "--html": html_file}, (*history.files, *contract_files(contract_paths))
    )
    contracts = load_contracts(contract_paths)
    with _alert_writer(alerts_file, since or 0) as write, history.replayed(contracts, until, write) as engine:
        now, chosen = engine.clock.now, matching(engine, patterns)
        if since and since >= now:
            raise UserError(f"--since is not before {'--until' if until else 'the last event'}")
        if patterns and not chosen:
            raise UserError(f"no pipeline matches {' or '.join(patterns)}")
        if targets and not any(each.terms.schedule for each in chosen):
            raise UserError("--targets is about partitions, and no contract here has `partitions`")
        if not any(each.has_events for each in chosen):
            history.options.note("there are no events to report on" + (" up to --until" if until else ""))
        grid = output_format == "table" and len(chosen) <= MOST_IN_FULL
        reports = [
            report_of(each, now, known_from_ms=since or 0, overall=True, targets=targets or (), grid=grid)
            for each in chosen
        ]
        if html_file:
            from tracker.replay.html import render_report

            page = render_report(chosen, since or 0, now, targets or ())
            with _writing(html_file) as file:
                file.write(page.encode())
    print_reports(reports, output_format, until_ms=now)


def _check_outputs(outputs: dict[str, Path | None], inputs: Sequence[Path]) -> None:
    """Before the replay, which may take long."""
    taken = {each.resolve(): "an input" for each in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.resolve() in taken:
            raise UserError(f"{flag} would overwrite {path}, which is {taken[path.resolve()]}")
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no such folder")
        taken[path.resolve()] = f"the file of {flag}"


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("wb") as file:
            yield file
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _alert_writer(path: Path | None, since_ms: int) -> Iterator[Callable[[list[Alert]], None]]:
    """A replay that fails leaves an earlier file as it was."""
    if path is None:
        yield lambda _: None
        return
    encode = msgspec.json.Encoder().encode_lines
    with tempfile.TemporaryFile() as held:

        def write(alerts: list[Alert]) -> None:
            held.write(encode([alert for alert in alerts if alert.at_ms >= since_ms]))

        yield write
        held.seek(0)
        with _writing(path) as file:
            shutil.copyfileobj(held, file)
