"""Events that are canonical but for their ISO times, read a column at a time.

Anything else in a stretch raises, and the general reader in `formats.native` then takes it record by record.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from tracker.formats.instants import ZoneOf, read_partition, read_times
from tracker.model.events import Count, Landing, Name, Run


class _Run(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    pipeline: Name
    run_id: Name
    completed_at: str
    status: Literal["success", "failed"]
    max_event_time: str | None = None
    rows_written: Count | None = None
    backfill: bool = False


class _Landing(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    pipeline: Name
    landed_at: str
    partition_start: str | None = None
    partition_hour: str | None = None
    partition_date: str | None = None
    row_count: Count | None = None
    reconciled: bool | None = None
    shard_count: Count | None = None
    max_event_time: str | None = None
    backfill: bool = False


_decode_run = msgspec.json.Decoder(_Run).decode
_decode_landing = msgspec.json.Decoder(_Landing).decode


def read_runs(values: Sequence[bytes]) -> list[Run]:
    found = list(map(_decode_run, values))
    times = read_times([each.completed_at for each in found])
    marks = _optional_times([each.max_event_time for each in found])
    return [
        Run(each.pipeline, each.run_id, at, each.status, mark, each.rows_written, each.backfill)
        for each, at, mark in zip(found, times, marks, strict=True)
    ]


def read_landings(values: Sequence[bytes], zone_of: ZoneOf) -> list[Landing]:
    found = list(map(_decode_landing, values))
    times = read_times([each.landed_at for each in found])
    marks = _optional_times([each.max_event_time for each in found])
    landings, named, start, end = [], None, 0, None
    for each, at, mark in zip(found, times, marks, strict=True):
        # Neighbours mostly name the same partition, and a time in UTC means the same for every pipeline.
        if each.partition_start != named or named is None:
            start, end = read_partition(each, zone_of)
            named = each.partition_start if (each.partition_start or "").endswith("Z") else None
        landings.append(
            Landing(
                each.pipeline,
                start,
                at,
                each.row_count,
                each.reconciled,
                each.shard_count,
                mark,
                each.backfill,
                end,
            )
        )
    return landings


def _optional_times(texts: list[str | None]) -> Sequence[int | None]:
    given = read_times(list(filter(None, texts)))
    if len(given) == len(texts):
        return given
    rest = iter(given)
    return [next(rest) if text else None for text in texts]
