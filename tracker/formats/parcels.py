"""Event files made ready to send. All of them are checked before the first record leaves."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple

from tracker.formats.files import Checked, ReadOptions, read_checked
from tracker.formats.openlineage import in_time_order, lineage_key
from tracker.model.contracts import ContractSet
from tracker.model.events import Landing


class Parcel(NamedTuple):
    """Records as the tracker should read them: a time that had no offset in the file still has none."""

    role: Literal["runs", "landings", "lineage"]
    keys: list[str]
    values: list[bytes]


@contextmanager
def checked_parcels(paths: Sequence[Path], options: ReadOptions) -> Iterator[Iterator[Parcel]]:
    # On disk, because the input may be larger than memory and stdin cannot be read twice.
    with tempfile.SpooledTemporaryFile(max_size=16 * 1024 * 1024) as stage:
        for checked in read_checked(paths, ContractSet(), options):
            for parcel in _sort(checked):
                pickle.dump(parcel, stage)
        pickle.dump(None, stage)
        stage.seek(0)
        yield _staged(stage)


def _staged(stage: IO[bytes]) -> Iterator[Parcel]:
    while (parcel := pickle.load(stage)) is not None:
        yield parcel


def _sort(checked: Checked) -> list[Parcel]:
    if checked.is_lineage:
        values = in_time_order(checked.values)
        parcels = [Parcel("lineage", list(map(lineage_key, values)), values)]
    else:
        parcels = runs, landings = [Parcel("runs", [], []), Parcel("landings", [], [])]
        for event, value in zip(checked.events, checked.values, strict=True):
            parcel = landings if type(event) is Landing else runs
            parcel.keys.append(event.pipeline)
            parcel.values.append(value)
    return [parcel for parcel in parcels if parcel.values]
