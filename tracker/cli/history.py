"""Options of the commands that read history, from event files or from Kafka."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tracker.cli.inputs import read_options
from tracker.cli.options import Handler, kafka_options, require_one
from tracker.cli.output import printable
from tracker.core.engine import Engine
from tracker.formats.files import ReadOptions, read_events
from tracker.model.alerts import Alert
from tracker.model.contracts import ContractSet
from tracker.model.events import Event
from tracker.model.times import LATEST_MS
from tracker.replay.driver import replayed
from tracker.stream.cluster import Cluster, Topics

_SKIPS_SHOWN = 5
# Takes a description, and how much of what total is done.
Progress = Callable[[str, int, int | None], None]


@dataclass
class History:
    """Files win over a broker, which may only be set in the environment."""

    files: tuple[Path, ...]
    options: ReadOptions
    cluster: Cluster | None = None
    topics: Topics | None = None
    _skipped: int = 0

    def events(self, contracts: ContractSet) -> Iterator[list[Event]]:
        """In batches, in no particular order."""
        with self._reading() as progress:
            yield from self._batches(contracts, progress)

    @contextmanager
    def replayed(
        self,
        contracts: ContractSet,
        until_ms: int | None,
        on_alerts: Callable[[list[Alert]], None] = lambda _: None,
    ) -> Iterator[Engine]:
        """The engine at the end, with nothing dropped from its history."""
        for note in contracts.notes:
            self.options.note(note)
        with ExitStack() as stack:
            with self._reading() as progress:
                engine = stack.enter_context(
                    replayed(
                        self._batches(contracts, progress),
                        contracts,
                        until_ms=until_ms,
                        on_alerts=on_alerts,
                        on_refusal=self._skip if self.options.skip_invalid or not self.files else None,
                        on_note=self.options.note,
                        retention_ms=LATEST_MS,
                    )
                )
            yield engine

    def _batches(self, contracts: ContractSet, progress: Progress) -> Iterator[list[Event]]:
        batches: Iterable[list[Event]]
        if self.files:
            batches = read_events(self.files, contracts, self.options)
        else:
            from tracker.stream.history import TopicHistory

            assert self.cluster and self.topics
            batches = TopicHistory(
                self.cluster,
                self.topics,
                contracts,
                on_note=self.options.note,
                on_skip=self._skip,
                on_progress=lambda done, total: progress("Reading the topics", done, total),
            )
        count = 0
        for batch in batches:
            count += len(batch)
            if self.files:
                progress(f"Read {count:,} events", count, None)
            yield batch
        progress(f"Replaying {count:,} events", 0, None)

    def _skip(self, reason: str) -> None:
        self._skipped += 1
        if self._skipped <= _SKIPS_SHOWN:
            self.options.note(f"skipping {printable(reason)}")

    @contextmanager
    def _reading(self) -> Iterator[Progress]:
        with _progress_bar() as progress:
            yield progress
        if self._skipped:
            self.options.note(f"skipped {self._skipped} {'record' if self._skipped == 1 else 'records'}")


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)

        def show(description: str, done: int, total: int | None) -> None:
            # `update` takes None to mean no change, so it cannot make the total unknown again.
            bar.tasks[0].total = total
            bar.update(task, description=description, completed=done)

        yield show


def history_options(handler: Handler) -> Handler:
    """Gives the handler `history`, from FILES or --broker."""

    @click.argument("files", nargs=-1, type=click.Path(path_type=Path, allow_dash=True))
    @read_options
    @kafka_options
    @wraps(handler)
    def with_history(
        files: tuple[Path, ...],
        read_options: ReadOptions,
        cluster: Cluster | None,
        topics: Topics,
        **rest: Any,
    ) -> Any:
        if not files:
            require_one(files=files, broker=cluster)
        return handler(history=History(files, read_options, cluster, topics), **rest)

    return with_history
