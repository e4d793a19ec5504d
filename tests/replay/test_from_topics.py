import json
import os
import pty
import subprocess
import time
from contextlib import suppress

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import spellings
from benchmarks.events import Run
from tests.replay import harborlight
from tests.replay.harborlight import FILES, MONTH, TARGETS, events, json_of, scores
from tests.support.kcat import consume, produce
from tests.support.on_call import run_at, write_contracts
from tests.support.processes import FRESHNESS, Tracker, freshness, now_ms, wait_for
from tracker.formats.contracts import load_contracts
from tracker.model.times import DAY, HOUR, MINUTE
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.history import TopicHistory


@pytest.fixture
def kafka(broker, app_id):
    """The options that name topics of this test's own."""
    options = ("--broker", broker, "--app-id", app_id)
    assert freshness("topics", "create", *options).returncode == 0
    return options


def test_harborlight_gives_every_figure_also_when_shuffled_and_duplicated(kafka, broker, app_id):
    for path in FILES:
        produce(broker, f"{app_id}.{path.stem}", events(path), key="orders")
    plain = json_of("replay", *kafka, *MONTH, *TARGETS)
    harborlight.assert_every_figure(plain)

    other = ("--broker", broker, "--app-id", f"{app_id}j")
    assert freshness("topics", "create", *other).returncode == 0
    for path in FILES:
        jumbled = harborlight.jumbled(events(path))
        for partition in range(3):
            produce(broker, f"{app_id}j.{path.stem}", jumbled[partition::3], "-p", str(partition))
    assert json_of("replay", *other, *MONTH, *TARGETS) == plain


def test_openlineage_runs_that_start_and_end_in_different_partitions_are_replayed(kafka, broker, app_id):
    name = f"{spellings.NAMESPACE}/job"
    runs = [
        Run(name, f"r{n}", harborlight.START + n * HOUR, "success", harborlight.START, n) for n in range(5)
    ]
    starts, ends = zip(*map(spellings.openlineage, runs), strict=True)
    produce(broker, f"{app_id}.lineage", starts, "-p", "1")
    produce(broker, f"{app_id}.lineage", ends, "-p", "0")
    report = json_of("replay", *kafka, *MONTH, "--since", harborlight.START - DAY)["pipelines"][name]
    assert scores(report["overall"])["availability"] == (5, 5)
    assert report["overall"]["silent_success_runs"] == 1


def test_a_replay_joins_no_group_creates_no_topic_and_writes_nothing(broker, app_id):
    admin, options = AdminClient({"bootstrap.servers": broker}), ("--broker", broker, "--app-id", app_id)

    def topics():
        return [name for name in admin.list_topics(timeout=30).topics if name.startswith(app_id)]

    result = freshness("replay", *options, *MONTH)
    assert (result.returncode, topics()) == (2, [])
    assert f"there is no topic {app_id}.runs" in result.stderr
    admin.create_topics([NewTopic(f"{app_id}.landings", 1)])[f"{app_id}.landings"].result()
    produce(broker, f"{app_id}.landings", events(FILES[0]))
    assert scores(json_of("replay", *options, *MONTH)["pipelines"]["orders"])["combined"] == (685, 720)
    assert topics() == [f"{app_id}.landings"]
    assert len(consume(broker, f"{app_id}.landings")) == 720
    groups = admin.list_consumer_groups(request_timeout=30).result().valid
    assert not [each.group_id for each in groups if app_id in each.group_id]


def test_what_is_published_while_it_reads_is_left_out(kafka, broker, app_id):
    at, found, progress = now_ms(), [], []
    # More than one fetch holds.
    backlog = [run_at(at - number, padding="x" * 50_000) for number in range(400)]
    produce(broker, f"{app_id}.runs", backlog, "-p", "0")
    history = TopicHistory(
        Cluster(broker),
        Topics.of(app_id),
        load_contracts([harborlight.CONTRACTS]),
        on_note=pytest.fail,
        on_skip=pytest.fail,
        on_progress=lambda *done_and_total: progress.append(done_and_total),
    )
    for batch in history:
        if not found:
            produce(broker, f"{app_id}.runs", [run_at(at, "latecomer")], "-p", "0")
        found += batch
    assert [each.pipeline for each in found] == ["p"] * 400
    assert progress[0] < progress[-1] == (400, 400)


def test_a_terminal_shows_progress_beside_clean_results(kafka, broker, app_id):
    produce(broker, f"{app_id}.landings", events(FILES[0]))
    screen, terminal = pty.openpty()
    command, shown = [*FRESHNESS, "replay", *kafka, *map(str, MONTH), "--format", "json"], b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as replay:
        os.close(terminal)
        # Linux ends a terminal's output with an error.
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while piece := output.read(4096):
                shown += piece
        assert list(json.load(replay.stdout)["pipelines"]) == ["orders"]
    assert b"Replaying 720 events" in shown


def test_records_that_the_live_tracker_refuses_are_skipped_and_counted(kafka, broker, app_id, tmp_path):
    at = now_ms()
    produce(broker, f"{app_id}.runs", [b"{not json", run_at(at + DAY), run_at(at)], "-p", "0")
    result = freshness("replay", *kafka, "--contracts", write_contracts(tmp_path, p="1h"), "--format", "json")
    replayed = json.loads(result.stdout)
    assert (replayed["until_ms"], scores(replayed["pipelines"]["p"])["availability"]) == (at, (1, 1))
    assert f"{app_id}.runs/0 offset 1: its time" in result.stderr
    assert "skipped 2 records" in result.stderr


def test_the_live_worker_and_a_replay_of_its_topics_give_the_same_alerts(kafka, broker, app_id, tmp_path):
    contracts = write_contracts(tmp_path, **{"job*": "1h"})
    with Tracker(tmp_path / "worker", contracts, *kafka) as tracker:
        # The grace puts a deadline a few seconds ahead, which is known only once the worker is up.
        start = now_ms() // 1000 * 1000 + 3000
        hour = start // HOUR * HOUR - 2 * HOUR
        grace = (start + 2000 - hour - HOUR) // 1000
        partitions = f"{{every: hour, grace: {grace}s, report_delay: 1s, shards: 2, target: 0.9999}}"
        contracts.write_text(
            "pipelines:\n"
            "  'job*': {service_levels: {freshness: {threshold: 3s, warn: 2s}}}\n"
            f"  'table*': {{service_levels: {{partitions: {partitions}}}}}\n"
        )
        wait_for(lambda: "loaded 2 contracts" in tracker.log)

        def run(after, name, **fields):
            return after, "runs", run_at(start + after, name, **fields)

        def landing(after, name, begins=hour, **fields):
            event = {"pipeline": name, "partition_start_ms": begins, "landed_ms": start + after}
            return after, "landings", event | {"row_count": 5, "shard_count": 2} | fields

        script = [
            run(0, "job_quiet"),
            run(0, "job_silent"),
            run(0, "job_failing"),
            run(0, "job_wrong"),
            run(100, "job_wrong", max_event_time_ms=start + HOUR),
            landing(200, "table_good"),
            landing(200, "table_late", begins=hour + HOUR),
            landing(200, "table_wrong", reconciled=False, shard_count=1),
            run(500, "job_silent", rows=0),
            run(600, "job_failing", status="failed"),
            run(700, "job_silent", rows=0),
            run(4500, "job_quiet", max_event_time_ms=start + MINUTE),
            run(4500, "job_silent", max_event_time_ms=start + MINUTE),
            landing(4500, "table_late"),
            landing(4500, "table_wrong", reconciled=True),
        ]
        producer = Producer({"bootstrap.servers": broker, "linger.ms": 0})
        producer.list_topics(timeout=30)
        for after, role, event in script:
            time.sleep(max(start + after - now_ms(), 0) / 1000)
            producer.produce(f"{app_id}.{role}", json.dumps(event))
        assert producer.flush(30) == 0

        written = tmp_path / "alerts.jsonl"
        json_of("replay", *kafka, "--contracts", contracts, "--until", start + 6000, "--alerts", written)
        replayed = events(written)

        def essence(alerts):
            fields = ("at_ms", "pipeline", "type", "state", "id", "episode", "page")
            return sorted(tuple(each[name] for name in fields) for each in alerts)

        with suppress(AssertionError):
            wait_for(lambda: len(consume(broker, f"{app_id}.alerts")) >= len(replayed), seconds=20)
        assert essence(consume(broker, f"{app_id}.alerts")) == essence(replayed)
    assert {each["type"] for each in replayed} >= {
        *("warning", "breach", "silent_success", "bad_watermark", "budget_exhausted", "burn_rate"),
        *("partition_late", "partition_incorrect", "partition_incomplete"),
    }
    assert {each["state"] for each in replayed} == {"firing", "resolved"}
