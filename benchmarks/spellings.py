"""An event as the values of the Kafka records that report it."""

import time
import uuid
from functools import lru_cache

import orjson

NAMESPACE = "postgres://warehouse:5432"
_PRODUCER = "https://example.com/scheduler"
_SPEC = "https://openlineage.io/spec"


@lru_cache(maxsize=4096)
def _second(epoch_seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch_seconds))


def _iso(ms):
    return f"{_second(ms // 1000)}.{ms % 1000:03}Z"


_ISO_FIELDS = {
    "completed_ms": "completed_at",
    "landed_ms": "landed_at",
    "max_event_time_ms": "max_event_time",
    "partition_start_ms": "partition_start",
}


def epoch(event):
    return (orjson.dumps(event._asdict()),)


def iso(event):
    fields = {
        _ISO_FIELDS.get(name, name): _iso(value) if name in _ISO_FIELDS else value
        for name, value in zip(event._fields, event, strict=True)
    }
    return (orjson.dumps(fields),)


def _facet(kind, **fields):
    return {"_producer": _PRODUCER, "_schemaURL": f"{_PRODUCER}/facets/{kind}.json", **fields}


def openlineage(run):
    """A START and a COMPLETE or FAIL, for a job that reads one table and writes another."""
    table = run.pipeline.removeprefix(f"{NAMESPACE}/")
    output = {"namespace": NAMESPACE, "name": table}
    start = {
        "eventType": "START",
        "eventTime": _iso(run.completed_ms - 30_000),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, run.run_id))},
        "job": {"namespace": "scheduler", "name": f"load_{table}"},
        "inputs": [{"namespace": NAMESPACE, "name": f"raw_{table.removeprefix('job_')}"}],
        "outputs": [output],
    }
    end = {"eventType": "FAIL", "eventTime": _iso(run.completed_ms)}
    if run.status == "success":
        facets = {
            "outputStatistics": _facet("OutputStatisticsOutputDatasetFacet", rowCount=run.rows_written),
            "freshness_watermark": _facet("Watermark", maxEventTime=_iso(run.max_event_time_ms)),
        }
        end |= {"eventType": "COMPLETE", "outputs": [output | {"outputFacets": facets}]}
    return orjson.dumps(start), orjson.dumps(start | end)
