"""Event files of every supported format, read in batches of bounded size."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tracker.formats.batches import Batch, FileReader
from tracker.formats.dates import DateOrder
from tracker.formats.jsontext import split_records
from tracker.formats.native import Decoded, decode_events
from tracker.formats.sources import open_source
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.model.events import Event

__all__ = ["Checked", "ReadOptions", "read_checked", "read_events", "split_records"]

_SKIPS_SHOWN = 5


def _to_stderr(note: str) -> None:
    print(note, file=sys.stderr)


@dataclass(frozen=True)
class ReadOptions:
    # The field that a column stands for, by the column's normalised name.
    renamed: Mapping[str, str] = field(default_factory=dict)
    skip_invalid: bool = False
    date_order: DateOrder | None = None
    note: Callable[[str], None] = _to_stderr


class Checked(NamedTuple):
    """Valid records and their events. Native records and events pair up one to one."""

    values: list[bytes]
    events: list[Event]
    is_lineage: bool


def read_events(paths: Sequence[Path], contracts: ContractSet, options: ReadOptions) -> Iterator[list[Event]]:
    """The events of the files, in the order found. `-` is stdin."""
    return (checked.events for checked in read_checked(paths, contracts, options) if checked.events)


def read_checked(paths: Sequence[Path], contracts: ContractSet, options: ReadOptions) -> Iterator[Checked]:
    checker = _Checker(contracts, options)
    unused = set(options.renamed)
    for path in paths:
        with open_source(path) as source:
            reader = FileReader(source, options.renamed, options.date_order)
            has_events, why_empty = False, None
            for batch in reader.batches():
                checked = checker.check(batch, reader, source.name)
                has_events |= bool(checked.events)
                if batch.values:
                    why_empty = "no run in it ended with an output" if batch.is_lineage else "no row is valid"
                yield checked
            if not has_events:
                options.note(f"{source.name} holds no events: {why_empty or reader.why_empty}")
            unused -= reader.names_seen
    if unused:
        raise UserError(f"--map names a column that no file has: {', '.join(sorted(unused))}")
    if checker.skipped:
        options.note(f"skipped {checker.skipped} invalid {'row' if checker.skipped == 1 else 'rows'}")


class _Checker:
    def __init__(self, contracts: ContractSet, options: ReadOptions) -> None:
        self._contracts = contracts
        self._options = options
        self._decode_lineage: Callable[[Sequence[bytes]], Decoded] | None = None
        self.skipped = 0

    def check(self, batch: Batch, reader: FileReader, name: str) -> Checked:
        values, problems = batch.values, dict(batch.problems)
        events, refused = self._decode(values, batch.is_lineage, problems)
        if refused and batch.is_verbatim:
            positions = [position for position, _ in refused]
            again = reader.respell([batch.places[at] for at in positions], [values[at] for at in positions])
            for position, value in zip(positions, again.values, strict=True):
                values[position] = value
            problems = {positions[index]: reason for index, reason in again.problems.items()}
            events, refused = self._decode(values, False, problems)
        if not refused:
            return Checked(values, events, batch.is_lineage)
        for position, reason in refused:
            self._refuse(f"{name}:{batch.places[position]}: {problems.get(position, reason)}")
        bad = {position for position, _ in refused}
        return Checked([value for at, value in enumerate(values) if at not in bad], events, batch.is_lineage)

    def _decode(self, values: list[bytes], is_lineage: bool, problems: Mapping[int, str]) -> Decoded:
        if not is_lineage:
            # Blanked, so that the decoder refuses them in turn with its own refusals.
            for position in problems:
                values[position] = b""
            return decode_events(values, self._contracts.zone_of)
        if self._decode_lineage is None:
            from tracker.formats.openlineage import LineageReader

            # One for all files: a run may start in one and end in the next.
            self._decode_lineage = LineageReader({}, self._contracts).decode
        return self._decode_lineage(values)

    def _refuse(self, message: str) -> None:
        if not self._options.skip_invalid:
            raise UserError(f"{message} (--skip-invalid goes on without such rows)")
        self.skipped += 1
        if self.skipped <= _SKIPS_SHOWN:
            self._options.note(f"skipping {message}")
