"""What needs a broker or a running tracker. Each part yields (case, figures)."""

import http.client
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import orjson

from benchmarks.interfaces import inputs
from benchmarks.interfaces.inputs import RUNS, write_contracts
from benchmarks.interfaces.timing import FRESHNESS, expect, once, repeated, timed
from benchmarks.processes import BenchmarkError, Process, now_ms, wait_for
from benchmarks.worker import Worker, all_ready
from benchmarks.workloads import Workload, preload
from dev.broker import free_port

BATCH_EVENTS = 1000
EVENTS_PER_PIPELINE = 24


class Standalone(Worker):
    def __init__(self, folder, contracts):
        self.address = f"127.0.0.1:{free_port()}"
        options = ["--contracts", write_contracts(folder, contracts), "--data-dir", folder / "data"]
        Process.__init__(self, [*FRESHNESS, "run", *options, "--listen", self.address], folder / "log")

    def post(self, lines, batch):
        """One request after another, on one connection. Gives the seconds that it took."""
        bodies = [b"".join(lines[start : start + batch]) for start in range(0, len(lines), batch)]
        with closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            began = time.perf_counter()
            for body in bodies:
                connection.request("POST", "/events", body, {"Content-Type": "application/json"})
                answer = connection.getresponse()
                answer.read()
                expect("HTTP status", answer.status, 200)
            return time.perf_counter() - began


@contextmanager
def _standalone(contracts=RUNS.contracts):
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        Standalone(Path(folder), contracts) as tracker,
    ):
        wait_for(lambda: all_ready([tracker]), "the tracker was ready", [tracker])
        try:
            yield tracker
        except OSError as error:
            raise BenchmarkError(f"{error}\n{tracker.log[-3000:]}") from None


def topics(kafka, folder, size):
    with kafka.scratch() as (app_id, _):
        check = partial(inputs.check_replay, preload(kafka, RUNS, size, app_id).reference)
        options = ["--broker", kafka.address, "--app-id", app_id, "--contracts", write_contracts(folder)]
        yield "replay --broker", timed([*FRESHNESS, "replay", *options, "--format", "json"], check)


def send(kafka, folder, size):
    path = folder / "runs.jsonl"
    reference = inputs.write_runs(path, size, now_ms())

    def to_kafka():
        with kafka.scratch() as (app_id, _):
            kafka.create(f"{app_id}.runs")
            return once(
                [*FRESHNESS, "send", path, "--broker", kafka.address, "--app-id", app_id],
                lambda _: expect("number of records", sum(kafka.end_offsets(f"{app_id}.runs")), size),
            )

    def to_tracker():
        with _standalone() as tracker:
            return once(
                [*FRESHNESS, "send", path, "--url", f"http://{tracker.address}"],
                lambda _: inputs.check_status(reference, tracker.get("/api/pipelines")),
            )

    yield "send --broker", repeated(to_kafka)
    yield "send --url", repeated(to_tracker)


def post(batch, folder, size):
    path = folder / "runs.jsonl"
    reference = inputs.write_runs(path, size, now_ms())
    lines = path.read_bytes().splitlines(keepends=True)

    def attempt():
        with _standalone() as tracker:
            seconds = tracker.post(lines, batch)
            inputs.check_status(reference, tracker.get("/api/pipelines"))
            return seconds, tracker.peak_rss

    yield f"POST /events, {batch:,} a request", repeated(attempt)


def reads(_, size):
    """Half of the pipelines report runs, and half landings."""
    workload, job, table = Workload(pipelines=size, roles=("runs", "landings")), "job_000000", "table_000000"
    histories = (workload.history(role, size * EVENTS_PER_PIPELINE, now_ms()) for role in workload.roles)
    with _standalone(workload.contracts) as tracker:
        tracker.post([inputs.as_line(event) for each in histories for _, event in each], 10 * BATCH_EVENTS)

        def judged():
            return orjson.loads(tracker.get(f"/api/pipelines/{table}"))["slis"]["combined"]["total"]

        def attempt(path, word, times):
            began = time.perf_counter()
            body = tracker.get(path)
            seconds = time.perf_counter() - began
            expect(f"answer to {path}", body.count(word.encode()) >= times, True)
            return seconds, tracker.peak_rss

        wait_for(judged, "the imported partitions were judged", [tracker])
        # By path: a word that the answer must have, and how often at least.
        for path, wanted in {
            "/metrics": ("freshness_in_breach{", size),
            "/api/pipelines": ('"in_breach"', size),
            f"/api/pipelines/{job}": (job, 1),
            "/api/alerts": ('"episode"', 1),
            f"/api/explain/{table}": (table, 1),
            "/api/report": ('"slis"', size),
            "/": ("/pipeline?name=", 1),
            f"/pipeline?name={table}": ("<svg", 1),
        }.items():
            yield f"GET {path}", repeated(partial(attempt, path, *wanted))
