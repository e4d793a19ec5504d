import base64
import json
import shutil
import signal
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support import on_call
from tests.support.kcat import consume, produce
from tests.support.on_call import lasting, run_at, write_contracts
from tests.support.processes import Tracker, freshness, now_ms, wait_for
from tracker.core.roster import home_shard
from tracker.model.times import DAY, HOUR, MINUTE


@pytest.fixture
def worker(broker, app_id, tmp_path):
    def make(contracts, *options, folder="worker"):
        return Tracker(tmp_path / folder, contracts, "--broker", broker, "--app-id", app_id, *options)

    return make


def settled(tracker, events):
    """Wait until it has read so many events and committed them."""
    wait_for(lambda: f"freshness_events_total {events}.0" in tracker.request("/metrics")[1])
    wait_for(lambda: json.loads(tracker.request("/readyz")[1])["uncommitted_records"] == 0)


def create_topic(broker, topic, partitions, **config):
    admin = AdminClient({"bootstrap.servers": broker})
    admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()


def publish_at_their_own_times(broker, topic, events):
    producer = Producer(
        {"bootstrap.servers": broker, "partitioner": "random", "sticky.partitioning.linger.ms": 0}
    )
    for event in sorted(events, key=lambda each: each["completed_ms"]):
        producer.produce(topic, json.dumps(event), timestamp=event["completed_ms"])
    assert producer.flush(30) == 0


def test_the_on_call_example_gives_its_table_through_kafka(worker, broker, app_id):
    with worker(on_call.SLAS) as tracker:
        events = "\n".join(map(json.dumps, on_call.runs_ending_now()))
        assert freshness("send", "-", "--broker", broker, "--app-id", app_id, stdin=events).returncode == 0
        settled(tracker, 23)
        result = freshness("status", "--url", tracker.url, "--format", "json")
        assert (result.returncode, on_call.table_of(json.loads(result.stdout))) == (1, on_call.TABLE)


def test_a_quiet_pipeline_breaches_once_and_a_run_resolves_it(worker, broker, app_id, tmp_path):
    with worker(write_contracts(tmp_path, **{"p*": "2s"})):
        at = now_ms()
        produce(broker, f"{app_id}.runs", [run_at(at)], key="p")
        (breach,) = wait_for(lambda: consume(broker, f"{app_id}.alerts"))
        assert (breach["type"], breach["page"], breach["at_ms"]) == ("breach", True, at + 2000)
        later = now_ms()
        produce(broker, f"{app_id}.runs", [run_at(later, max_event_time_ms=later + MINUTE)], key="p")
        wait_for(lambda: consume(broker, f"{app_id}.alerts", state="resolved"))
        records = [(each["state"], each["episode"]) for each in consume(broker, f"{app_id}.alerts")]
        assert records == [("firing", breach["episode"]), ("resolved", breach["episode"])]


def test_events_count_whatever_their_key_partition_or_compression(worker, broker, app_id, tmp_path):
    create_topic(broker, f"{app_id}.runs", 7)
    ways = [("-z", codec) for codec in ("gzip", "snappy", "lz4", "zstd")] + [("-p", "6"), ("-k", "other"), ()]
    with worker(write_contracts(tmp_path, **{"p*": "1h"})) as tracker:
        at, names = now_ms(), [f"p{number}" for number in range(20)]
        for number, options in enumerate(ways):
            produce(broker, f"{app_id}.runs", [run_at(at + number, name, rows=0) for name in names], *options)
        settled(tracker, len(ways) * len(names))
        assert lasting(tracker.get("/api/pipelines")) == dict.fromkeys(names, (at, len(ways), False))


@pytest.mark.parametrize("disk", ["kept", "wiped"])
def test_after_kill_9_the_worker_has_the_same_state_and_repeats_no_alert(
    worker, broker, app_id, tmp_path, disk
):
    with worker(write_contracts(tmp_path, **{"p*": "1h"})) as tracker:
        at = now_ms()
        events = [run_at(at + n, f"p{n % 5}", rows=n % 7) for n in range(500)]
        events.append(run_at(at, "p_stale", max_event_time_ms=at - 2 * HOUR))
        produce(broker, f"{app_id}.runs", events)
        settled(tracker, len(events))
        state, alerts = lasting(tracker.get("/api/pipelines")), consume(broker, f"{app_id}.alerts")
        assert state["p_stale"][2]
        tracker.stop()
        if disk == "wiped":
            shutil.rmtree(tracker.data_dir)
        produce(broker, f"{app_id}.runs", events)
        tracker.start()
        settled(tracker, len(events))
        assert lasting(tracker.get("/api/pipelines")) == state
        assert sorted(each["id"] for each in consume(broker, f"{app_id}.alerts")) == sorted(
            a["id"] for a in alerts
        )


def test_two_hours_of_backlog_from_healthy_pipelines_cause_no_breach(worker, broker, app_id, tmp_path):
    create_topic(broker, f"{app_id}.runs", 3)
    now = now_ms()
    events = [run_at(now - minute * MINUTE - n, f"p{n}") for minute in range(120) for n in range(100)]
    publish_at_their_own_times(broker, f"{app_id}.runs", events)
    with worker(write_contracts(tmp_path, **{"p*": "3m"})) as tracker:
        settled(tracker, len(events))
        assert consume(broker, f"{app_id}.alerts") == []


def test_a_first_start_on_weeks_of_history_pages_only_for_what_is_still_open(
    worker, broker, app_id, tmp_path
):
    create_topic(broker, f"{app_id}.runs", 3, **{"retention.ms": "-1"})
    now = now_ms()
    hours = range(21 * 24)
    events = [run_at(now - hour * HOUR, "recovered") for hour in hours if hour % 100 < 90]
    events += [run_at(now - DAY - hour * HOUR, "dead", rows=hour % 50 + (hour == 0)) for hour in hours]
    publish_at_their_own_times(broker, f"{app_id}.runs", events)
    with worker(write_contracts(tmp_path, recovered="2h", dead="2h")) as tracker:
        settled(tracker, len(events))
        told = wait_for(lambda: consume(broker, f"{app_id}.alerts", held_by=None))
        assert [(a["pipeline"], a["page"], a["at_ms"]) for a in told] == [
            ("dead", True, now - DAY + 2 * HOUR)
        ]
        assert len(consume(broker, f"{app_id}.alerts", pipeline="recovered", state="resolved")) == 5


def test_garbage_lands_on_the_rejected_topic_with_its_reason_and_the_stream_goes_on(
    worker, broker, app_id, tmp_path
):
    with worker(write_contracts(tmp_path, p="1h")) as tracker:
        at = now_ms()
        garbage = {
            "malformed": b"{not json",
            "JSON": b"\xff\xfe\x00",
            "epoch seconds": run_at(at // 1000),
            "after its arrival": run_at(at + HOUR),
            "status": run_at(at, status="running"),
            "limit is 65536": run_at(at, padding="x" * 70_000),
        }
        produce(broker, f"{app_id}.runs", [*garbage.values(), run_at(at)], "-p", "0")
        settled(tracker, 1)
        refusals = sorted(consume(broker, f"{app_id}.rejected"), key=lambda each: each["offset"])
        assert [
            word for word, refusal in zip(garbage, refusals, strict=True) if word in refusal["reason"]
        ] == [*garbage]
        assert refusals[0] | {"origin": f"{app_id}.runs", "partition": 0, "value": "{not json"} == refusals[0]
        assert base64.b64decode(refusals[1]["value_base64"]) == b"\xff\xfe\x00"
        assert tracker.get("/api/pipelines/p")["watermark_ms"] == at


def test_an_alert_type_can_have_a_topic_of_its_own_and_events_can_be_posted(worker, broker, app_id, tmp_path):
    with worker(write_contracts(tmp_path, p="1h"), "--route", f"silent_success={app_id}.silent") as tracker:
        tracker.post(run_at(now_ms(), rows=0))
        assert wait_for(lambda: consume(broker, f"{app_id}.silent"))[0]["type"] == "silent_success"
        assert consume(broker, f"{app_id}.alerts") == []


def wait_for_two(first, second):
    wait_for(
        lambda: all(each.ready() and len(each.get("/readyz")["shards"]) == 1 for each in (first, second))
    )


def test_one_root_cause_pages_once_across_two_workers(worker, broker, app_id, tmp_path):
    assert home_shard("a", 2) == home_shard("b", 2) != home_shard("d", 2)
    contracts = tmp_path / "family.yaml"
    family = "pipelines: {'a*': {}, 'b*': {upstream: [a]}, 'd*': {upstream: [a]}}"
    contracts.write_text(f"defaults: {{service_levels: {{freshness: 3s}}}}\n{family}")
    with worker(contracts, "--shards", "2") as first, worker(contracts, folder="second") as second:
        wait_for_two(first, second)
        at = now_ms()
        produce(broker, f"{app_id}.runs", [run_at(at, name) for name in "abd"])
        wait_for(lambda: len(consume(broker, f"{app_id}.alerts")) >= 3)
        time.sleep(1)
        told = sorted((a["pipeline"], a["page"], a["cause"]) for a in consume(broker, f"{app_id}.alerts"))
        assert told == [("a", True, "no_runs"), ("b", False, "upstream"), ("d", False, "upstream")]


def test_a_rename_carries_history_to_another_worker(worker, broker, app_id, tmp_path):
    assert home_shard("a", 2) != home_shard("d", 2)
    contracts = write_contracts(tmp_path, a="1h")
    with worker(contracts, "--shards", "2") as first, worker(contracts, folder="second") as second:
        wait_for_two(first, second)
        at = now_ms()
        produce(broker, f"{app_id}.runs", [run_at(at, "a", rows=0), run_at(at + 1, "a")], "-p", "0")
        wait_for(lambda: lasting(first.get("/api/pipelines")) == {"a": (at + 1, 1, False)})
        # A worker that read these runs only after the rename would alert on them under the new name.
        for each in (first, second):
            settled(each, 2)
        contracts.write_text("pipelines: {d: {aliases: [a], service_levels: {freshness: 1h}}}")
        for each in (first, second):
            each.process.send_signal(signal.SIGHUP)
        wait_for(lambda: lasting(second.get("/api/pipelines")) == {"d": (at + 1, 1, False)})
        assert len(consume(broker, f"{app_id}.alerts")) == 2


def test_topics_are_created_once_and_a_changelog_that_would_lose_state_is_refused(broker, app_id, tmp_path):
    options = ("--broker", broker, "--app-id", app_id)
    create_topic(broker, f"{app_id}.changelog", 2)
    assert "does not exist" in freshness("topics", "check", *options).stdout
    created = freshness("topics", "create", *options, "--format", "json")
    assert [each["role"] for each in json.loads(created.stdout) if each["problem"]] == ["changelog"]
    result = freshness("run", "--contracts", on_call.SLAS, *Tracker(tmp_path, "").command[6:], *options)
    assert (created.returncode, result.returncode) == (2, 2)
    assert "cleanup.policy must be compact" in result.stderr
