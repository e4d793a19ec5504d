"""One timed drain of a backlog, by our worker or by a peer, with its answer checked."""

import json
import re
import struct
import time

from benchmarks import installs
from benchmarks.installs import PEERS
from benchmarks.processes import Process, wait_for
from benchmarks.worker import all_committed, fleet, state_of

OURS = "tracker"


def _figures(records, processes, first_record, durable):
    def cpu(until):
        return sum(each.cpu_seconds(until) for each in processes)

    drain_seconds, total_seconds = durable - first_record, durable - processes[0].spawned
    return {
        "events": records,
        "drain_seconds": drain_seconds,
        "total_seconds": total_seconds,
        "events_per_second": records / drain_seconds,
        "events_per_second_from_spawn": records / total_seconds,
        # The floor is the operating system's accounting tick.
        "events_per_cpu_second": records / max(cpu(durable) - cpu(first_record), 0.01),
        "peak_rss_mb": sum(each.peak_rss for each in processes) / 1e6,
    }


def drain(engine, kafka, backlog, peer_threads):
    with kafka.scratch() as (app_id, folder):
        if engine != OURS:
            return _drain_with_peer(engine, kafka, backlog, app_id, folder, peer_threads)
        workload = backlog.workload
        with fleet(workload.workers, kafka, app_id, folder, workload.contracts, backlog.topics) as workers:
            figures = drain_with_workers(workers, kafka, backlog, app_id)
            alerts = [json.loads(value) for *_, value in kafka.read(f"{app_id}.alerts")]
        return figures | {"output_records": len(alerts)}


def drain_with_workers(workers, kafka, backlog, app_id):
    def reading_since():
        return min(filter(None, (each.readiness().get("reading_since_ms") for each in workers)), default=None)

    with kafka.committed_to_end(app_id, backlog.topics.values()) as at_end:
        # Taken as soon as it shows, so that a later rebalance cannot move the start.
        first_record = wait_for(reading_since, "a worker began to read", workers) / 1000
        wait_for(lambda: at_end() and all_committed(workers), "the last offset was committed", workers)
        figures = _figures(backlog.records, workers, first_record, time.time())
    backlog.reference.check_state(state_of(workers), deduplicates=True)
    return figures


def _drain_with_peer(name, kafka, backlog, app_id, folder, peer_threads):
    topic, output = backlog.topics["runs"], f"{app_id}.silent"
    kafka.create(output)
    job = {
        "broker": kafka.address,
        "app_id": app_id,
        "folder": str(folder),
        "topic": topic,
        "output": output,
        "threads": peer_threads,
        "end_offsets": kafka.end_offsets(topic),
        "report_from_ms": min(backlog.reference.latest.values())[0],
    }
    command = [*installs.command(name), json.dumps(job)]
    env = {"PATHWAY_THREADS": str(peer_threads)}
    with kafka.committed_to_end(app_id, [topic]) as at_end, Process(command, folder / "log", env) as peer:

        def marked(what):
            found = re.search(rf"^mark {what} (\d+)$", peer.log, re.MULTILINE)
            return found and int(found[1]) / 1000

        if PEERS[name].commits_offsets:
            wait_for(at_end, "the last offset was committed", [peer])
            durable = time.time()
        else:
            durable = wait_for(lambda: marked("durable"), "the last snapshot was written", [peer])
        figures = _figures(backlog.records, [peer], marked("first-record"), durable)
        if name == "bare-consumer":
            return figures | {"output_records": 0}
        if name in _CHANGELOG_ENTRY:
            [changelog] = [each for each in kafka.topics() if app_id in each and "changelog" in each]
            state = dict(_CHANGELOG_ENTRY[name](key, value) for _, key, value in kafka.read(changelog))
        else:
            wait_for(lambda: marked("answered"), "the answer was written", [peer])
            state = json.loads((folder / "answer.json").read_text())
        emitted = [json.loads(value) for *_, value in kafka.read(output)]
    # A peer's state is (latest completion, watermark, silent successes).
    backlog.reference.check_state({key: tuple(value[1:]) for key, value in state.items()}, deduplicates=False)
    backlog.reference.check_emitted((each["pipeline"], each["run_id"]) for each in emitted)
    return figures | {"output_records": len(emitted)}


# Reading a peer's answer from its changelog also shows that the answer was durable.
_CHANGELOG_ENTRY = {
    "faust": lambda key, value: (json.loads(key), json.loads(value)),
    "quix": lambda key, value: (key.decode().partition("|")[0], json.loads(value)),
    "kafka-streams": lambda key, value: (key.decode(), struct.unpack(">3q", value)),
}
