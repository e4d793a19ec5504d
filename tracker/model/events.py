"""What pipelines and probes report.

Each type's JSON form is also its canonical wire form, so a canonical record is decoded and validated by
msgspec alone. Unknown fields are forbidden here only so that every other spelling is sent on to the
general reader in `formats.native`, which ignores them.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tracker.model.limits import MAX_NAME_LENGTH
from tracker.model.times import EARLIEST_MS, LATEST_MS

MAX_COUNT = 2**63 - 1

Millis = Annotated[int, Meta(ge=EARLIEST_MS, le=LATEST_MS)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class Run(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pipeline: Name
    run_id: Name
    completed_ms: Millis
    status: Literal["success", "failed"]
    max_event_time_ms: Millis | None = None
    rows_written: Count | None = None
    backfill: bool = False


class Landing(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pipeline: Name
    partition_start_ms: Millis
    landed_ms: Millis
    row_count: Count | None = None
    reconciled: bool | None = None
    shard_count: Count | None = None
    max_event_time_ms: Millis | None = None
    backfill: bool = False
    # Known from `partition_hour` and `partition_date`; a schedule in the contract overrides it.
    partition_end_ms: Millis | None = None


class Observation(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """What a probe saw. With `error` set, the check failed.

    `check` is `watermark` for a look at the data, `tracer` for a tracer's update step (the pipeline is
    then the tracer's name), and `restore` for a restore test.
    """

    pipeline: Name
    observed_ms: Millis
    max_event_time_ms: Millis | None = None
    check: Literal["watermark", "tracer", "restore"] = "watermark"
    error: str | None = None
    # The tracer wrote no newer stamp in time, so an old stamp is not this pipeline's fault.
    source_stalled: bool = False


class Lineage(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """The datasets that a pipeline was last seen to read."""

    pipeline: Name
    upstream: tuple[Name, ...]
    declared_ms: Millis


Event = Run | Landing | Observation | Lineage


def time_of(event: Event) -> int:
    if isinstance(event, Run):
        return event.completed_ms
    if isinstance(event, Landing):
        return event.landed_ms
    return event.observed_ms if isinstance(event, Observation) else event.declared_ms
