"""The few parts of an OpenLineage event that we read. The parser skips all other facets unbuilt."""

import msgspec
from msgspec import Struct

from tracker.formats.native import UNREADABLE
from tracker.model.limits import MAX_LINEAGE_EVENT_BYTES


class _Camel(Struct, rename="camel", gc=False):
    pass


class Watermark(_Camel):
    """Our own facet, `freshness_watermark`, on a run or on an output."""

    max_event_time: str | None = None
    backfill: bool | None = None


class Statistics(_Camel):
    row_count: int | None = None


class Quality(_Camel):
    last_updated: str | None = None


class Lifecycle(_Camel):
    lifecycle_state_change: str | None = None


class Identifier(_Camel):
    namespace: str = ""
    name: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.namespace.rstrip('/')}/{self.name.lstrip('/')}"


class Symlinks(_Camel):
    identifiers: list[Identifier] | None = None


class DatasetFacets(_Camel):
    watermark: Watermark | None = msgspec.field(name="freshness_watermark", default=None)
    output_statistics: Statistics | None = None
    # What the dbt integration wrote before `outputStatistics`.
    stats: Statistics | None = None
    data_quality_metrics: Quality | None = None
    lifecycle_state_change: Lifecycle | None = None
    symlinks: Symlinks | None = None


class Dataset(Identifier):
    facets: DatasetFacets | None = None
    input_facets: DatasetFacets | None = None
    output_facets: DatasetFacets | None = None

    @property
    def all_facets(self) -> list[DatasetFacets]:
        """Producers disagree about which of the three holds what."""
        return [each for each in (self.output_facets, self.input_facets, self.facets) if each]


class NominalTime(_Camel):
    nominal_end_time: str | None = None


class DagRun(Struct, gc=False):
    data_interval_end: str | None = None
    run_type: str | None = None


class Airflow(_Camel):
    dag_run: DagRun | None = None


class RunFacets(_Camel):
    watermark: Watermark | None = msgspec.field(name="freshness_watermark", default=None)
    nominal_time: NominalTime | None = None
    airflow: Airflow | None = None
    airflow_dag_run: Airflow | None = None


class RunInfo(_Camel):
    run_id: str | int
    facets: RunFacets | None = None


class JobType(_Camel):
    processing_type: str | None = None


class JobFacets(_Camel):
    job_type: JobType | None = None


class Job(Identifier):
    facets: JobFacets | None = None


class LineageEvent(_Camel):
    event_time: str
    event_type: str | None = None
    run: RunInfo | None = None
    job: Job | None = None
    inputs: list[Dataset] | None = None
    outputs: list[Dataset] | None = None

    @property
    def kind(self) -> str:
        return (self.event_type or "OTHER").strip().upper()

    @property
    def is_streaming(self) -> bool:
        job_type = self.job and self.job.facets and self.job.facets.job_type
        return isinstance(job_type, JobType) and job_type.processing_type == "STREAMING"

    @property
    def key(self) -> str:
        """The same for all events of a run. Only a UUID is unique without its job's name."""
        run_id = str(self.run.run_id) if self.run else ""
        is_uuid = len(run_id) == 36 and run_id.count("-") == 4
        return run_id if is_uuid or not self.job else f"{self.job.full_name[-256:]} {run_id}"


_KINDS = ("START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER")
_decode = msgspec.json.Decoder(LineageEvent, strict=False).decode


def parse(value: bytes) -> LineageEvent:
    if len(value) > MAX_LINEAGE_EVENT_BYTES:
        raise ValueError(f"the event has {len(value)} bytes; the limit is {MAX_LINEAGE_EVENT_BYTES}")
    event = _decode(value)
    if event.kind not in _KINDS:
        raise ValueError(f"eventType {event.kind[:40]!r} is none of {', '.join(_KINDS)}")
    return event


def lineage_key(value: bytes) -> str:
    """A Kafka key that keeps a run's events on one partition, where they can be merged."""
    try:
        return parse(value).key[:1024]
    except UNREADABLE:
        return ""
