"""What a worker stores for a drained backlog, and how soon it serves that state again."""

import shutil
import signal
import time

from benchmarks import report
from benchmarks.breaches import scrape_ms
from benchmarks.engines import drain_with_workers
from benchmarks.processes import folder_bytes, wait_for
from benchmarks.worker import Worker, all_ready, state_of
from benchmarks.workloads import WORKLOADS, preload

SCRAPES = 5


def _changelog_bytes(kafka, app_id):
    """Keys and values, uncompressed: all that the topic holds, and what compaction will leave of it."""
    written, latest = 0, {}
    for partition, key, value in kafka.read(f"{app_id}.changelog"):
        size = len(key) + len(value or b"")
        written += size
        latest[partition, key] = size if value is not None else 0
    return written, sum(latest.values())


def measure(kafka, events):
    workload = WORKLOADS["main"]
    with kafka.scratch() as (app_id, folder):
        backlog = preload(kafka, workload, events, f"{app_id}.input")

        def start():
            return Worker(kafka, app_id, folder, workload.contracts, backlog.topics)

        def restart_seconds(then_stop_with):
            with start() as worker:
                wait_for(lambda: all_ready([worker]), "the worker was ready again", [worker])
                seconds = time.time() - worker.spawned
                backlog.reference.check_state(state_of([worker]), deduplicates=True)
                worker.stop(then_stop_with)
            return seconds

        with start() as first:
            drain_with_workers([first], kafka, backlog, app_id)
            scrapes = [scrape_ms(first) for _ in range(SCRAPES)]
            first.stop(signal.SIGTERM)
        written, compacted = _changelog_bytes(kafka, app_id)
        stored = {
            "disk": folder_bytes(first.data_dir),
            "changelog": written,
            "changelog compacted": compacted,
        }
        restarts = {"disk kept": restart_seconds(then_stop_with=signal.SIGKILL)}
        restarts["disk kept, after kill -9"] = restart_seconds(then_stop_with=signal.SIGTERM)
        shutil.rmtree(first.data_dir)
        restarts["disk wiped"] = restart_seconds(then_stop_with=signal.SIGKILL)
    return {
        "events": backlog.records,
        "pipelines": workload.pipelines,
        "scrape_ms": report.spread(scrapes),
        "restart_seconds": restarts,
        "bytes_per_event": {place: size / backlog.records for place, size in stored.items()},
    }
