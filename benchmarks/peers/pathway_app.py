"""Pathway, with persistence on. Parsing and the fold are native: no event passes through Python."""

import contextlib
import json
import threading
import time

import pathway as pw
from job import STEADY_FETCHING, answer, folder, job, mark, total

SNAPSHOTS = folder / "snapshots"
state = {}
started = threading.Event()


class Run(pw.Schema, append_only=True):
    pipeline: str
    run_id: str
    completed_ms: int
    status: str
    max_event_time_ms: int
    rows_written: int


def persisted_past(batch_time):
    """Each worker alternates between two files, VERSION-WORKER-ROTATION, that hold its persisted time."""
    done = set()
    for path in SNAPSHOTS.glob("*-*-[01]"):
        with contextlib.suppress(ValueError):  # caught half written
            stored = json.loads(path.read_text())
            if stored["last_advanced_timestamp"]["At"] > batch_time:
                done.add(path.name.split("-")[1])
                if len(done) == stored["total_workers"]:
                    return True
    return False


def report_when_persisted(batch_time):
    while not persisted_past(batch_time):
        time.sleep(0.005)
    mark("durable")
    answer(state)


def on_count(key, row, time, is_addition):
    if not is_addition or not row["seen"]:
        return
    if not started.is_set():
        started.set()
        # A batch's time is the wall clock at which it was opened.
        mark("first-record", time)
    if row["seen"] == total:
        threading.Thread(target=report_when_persisted, args=[time]).start()


def on_state(key, row, time, is_addition):
    if is_addition:
        state[row["pipeline"]] = (*row["latest"], row["silent"])


broker = {"bootstrap.servers": job.broker}
runs = pw.io.kafka.read(
    broker | STEADY_FETCHING | {"group.id": job.app_id, "auto.offset.reset": "earliest"},
    job.topic,
    schema=Run,
    format="json",
    autocommit_duration_ms=50,
    max_backlog_size=50_000,
    name="runs",
)
successes = runs.filter(pw.this.status == "success")
empty = pw.this.rows_written == 0
latest = pw.make_tuple(pw.if_else(empty, 0, pw.this.completed_ms), pw.this.max_event_time_ms)
pipelines = successes.groupby(pw.this.pipeline).reduce(
    pw.this.pipeline, latest=pw.reducers.max(latest), silent=pw.reducers.sum(pw.if_else(empty, 1, 0))
)
silent_successes = successes.filter(empty).select(pw.this.pipeline, pw.this.run_id)
pw.io.kafka.write(silent_successes, broker, job.output, key=silent_successes.pipeline)
pw.io.subscribe(runs.reduce(seen=pw.reducers.count()), on_count)
# Only the last few updates of each pipeline are handed to Python, so that the check costs next to nothing.
pw.io.subscribe(pipelines.filter(pw.this.latest[0] >= job.report_from_ms), on_state)

# Telemetry needs a licence key or a monitoring server.
pw.set_license_key(None)
pw.set_monitoring_config(server_endpoint=None)
pw.run(
    monitoring_level=pw.MonitoringLevel.NONE,
    persistence_config=pw.persistence.Config(pw.persistence.Backend.filesystem(SNAPSHOTS)),
)
