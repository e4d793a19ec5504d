"""Workers in a group, and what `tracker.stream.group` relies on in Faust."""

import asyncio
import inspect
import json
import logging
import re
import shutil
import signal
import time
import uuid
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime

import faust
import pytest
from aiohttp.test_utils import TestClient, TestServer
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from chaos.kafka import Kafka
from tests.support.processes import Tracker, now_ms, wait_for
from tracker.live.contracts import WatchedContracts
from tracker.model.times import DAY, MINUTE
from tracker.stream import group, watch
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.topics import ensure_topics
from tracker.stream.worker import Settings, Worker
from tracker.web import server

NAMES = [f"p{number}" for number in range(12)]
SESSION_SECONDS = group.SESSION_TIMEOUT_MS / 1000
OVERRIDES = [
    (ours, name)
    for ours in vars(group).values()
    if inspect.isclass(ours) and ours.__module__ == group.__name__ and "faust" in ours.__base__.__module__
    for name in vars(ours)
    if not name.startswith(("__", "_abc", "_tasks", "is_for_another_url"))
]


@pytest.mark.parametrize(("ours", "name"), OVERRIDES)
def test_each_override_replaces_something_that_faust_still_has_in_that_form(ours, name):
    theirs, own = getattr(ours.__base__, name), getattr(ours, name)
    if inspect.isfunction(own):
        assert list(inspect.signature(own).parameters) == list(inspect.signature(theirs).parameters)
        assert inspect.iscoroutinefunction(own) == inspect.iscoroutinefunction(theirs)


@asynccontextmanager
async def member(broker, app_id, name):
    topics, changes = Topics.of(app_id), []
    await ensure_topics(Cluster(broker), topics)
    settings = {"url": f"http://{name}", "identity": name, "standbys": 1, "on_change": changes.append}
    async with group.join_group(Cluster(broker), topics, **settings) as membership:
        yield membership, changes


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_faust_runs_only_a_paused_static_consumer(broker, app_id, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "tracker.stream.group")
    async with member(broker, app_id, "a") as (membership, changes):
        await until(lambda: changes and changes[-1])
        app = membership._app
        consumer = app.consumer._thread._consumer
        assert isinstance(app, faust.App)
        assert consumer.paused() == consumer.assignment()
        assert len(consumer.paused()) == 4
        assert consumer._coordinator._group_instance_id == app.instance_id
        assert consumer._coordinator._session_timeout_ms == group.SESSION_TIMEOUT_MS
        assert not (app.producer.started or app.tables.started or app.agents.started)
    assert list(tmp_path.iterdir()) == []
    assert not [record for record in caplog.records if record.name == "tracker.stream.group"]


async def test_members_learn_of_each_other_and_of_a_leaver_before_its_session_ends(broker, app_id):
    async with member(broker, app_id, "a") as (_, first):
        async with member(broker, app_id, "b") as (_, second):
            await until(lambda: all(each and each[-1] and each[-1].peers for each in (first, second)))
            a, b = first[-1], second[-1]
            assert (a.standby, b.standby) == (b.active, a.active)
            assert sorted([*a.active, *b.active]) == [0, 1, 2, 3]
            assert a.peers == {"http://b": sorted(b.active)}
            first.clear()
            left = time.monotonic()
        await until(lambda: first and first[-1])
        assert time.monotonic() - left < SESSION_SECONDS - 1
        assert first == [None, group.Assignment(frozenset(range(4)), frozenset(), {})]


async def test_a_refusal_ends_the_membership_and_a_passing_error_does_not(broker, app_id):
    async with member(broker, app_id, "a") as (membership, _):
        coordinator = membership._app.consumer._thread._consumer._coordinator
        coordinator._pending_exception = KafkaError("the coordinator is loading")
        membership.check()
        coordinator._pending_exception = GroupAuthorizationFailedError(app_id)
        with pytest.raises(GroupAuthorizationFailedError):
            membership.check()


@pytest.fixture
def contracts(tmp_path):
    path = tmp_path / "contracts.yaml"
    path.write_text('pipelines: {"p*": {service_levels: {freshness: 1h}}}')
    return path


@pytest.fixture
def start(broker, app_id, contracts, tmp_path):
    with ExitStack() as stack:

        def start(name="a", *options, broker=broker):
            worker = Tracker(tmp_path / name, contracts, "--broker", broker, "--app-id", app_id, *options)
            return stack.enter_context(worker)

        yield start


def empty_runs(names=NAMES):
    fields = {"run_id": uuid.uuid4().hex, "status": "success", "rows_written": 0}
    return [
        fields | {"pipeline": name, "completed_ms": now_ms(), "max_event_time_ms": now_ms()} for name in names
    ]


def readiness(worker):
    return json.loads(worker.request("/readyz")[1])


def silent_runs(worker):
    status, text = worker.request("/api/pipelines")
    return (
        {row["pipeline"]: row["silent_success_runs"] for row in json.loads(text)} if status == 200 else None
    )


def feed(worker, total):
    worker.post(empty_runs())
    wait_for(lambda: silent_runs(worker) == dict.fromkeys(NAMES, total))
    wait_for(lambda: readiness(worker)["uncommitted_records"] == 0)


def await_shares(*workers):
    def shared():
        return all(each.ready() and len(readiness(each)["shards"]) == 4 // len(workers) for each in workers)

    wait_for(shared)


def assert_each_alert_came_once(broker, app_id, count):
    alerts = [json.loads(record.value) for record in Kafka(broker).committed(f"{app_id}.alerts")]
    # An episode that was held while a worker caught up gets one more record.
    records = [(each["pipeline"], each["details"]["run_id"], each["held_by"]) for each in alerts]
    assert len({each["id"] for each in alerts}) == len(set(records)) == len(alerts)
    assert len({record[:2] for record in records}) == count


def test_two_workers_share_the_shards_and_each_answers_for_the_fleet(start):
    a, b = start("a"), start("b")
    await_shares(a, b)
    assert readiness(a)["standby_shards"] == readiness(b)["shards"]
    feed(a, 1)
    wait_for(lambda: len(b.alerts()) == len(NAMES))
    for worker in (a, b):
        assert silent_runs(worker) == dict.fromkeys(NAMES, 1)
        assert [worker.get(f"/api/pipelines/{name}")["pipeline"] for name in NAMES] == NAMES
    of_a, of_b = (
        set(re.findall(r'\w+\{.*pipeline="\w+".*\}', each.request("/metrics")[1])) for each in (a, b)
    )
    assert of_a and of_b and not of_a & of_b
    assert {f'freshness_in_breach{{pipeline="{name}"}}' for name in NAMES} <= of_a | of_b


@pytest.mark.parametrize(
    ("how", "code", "seconds"), [(signal.SIGTERM, 0, SESSION_SECONDS - 1), (signal.SIGKILL, -9, 15)]
)
def test_the_standby_takes_over_from_a_worker_that_stops(start, broker, app_id, how, code, seconds):
    a, b = start("a"), start("b")
    await_shares(a, b)
    feed(a, 1)
    a.post(empty_runs())
    stopped = time.monotonic()
    assert a.stop(how) == code
    await_shares(b)
    assert time.monotonic() - stopped < seconds
    feed(b, 3)
    assert_each_alert_came_once(broker, app_id, 3 * len(NAMES))


def test_lineage_runs_that_begin_under_two_workers_end_under_the_one_that_is_left(start):
    def event(name, kind, **more):
        ids = {
            "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, name))},
            "job": {"namespace": "etl", "name": "j"},
        }
        return ids | {"eventType": kind, "eventTime": datetime.now(UTC).isoformat(), **more}

    a, b = start("a"), start("b")
    await_shares(a, b)
    # Only the first event says what the run writes.
    empty = {"namespace": "pg", "outputFacets": {"outputStatistics": {"rowCount": 0}}}
    a.post([event(name, "START", outputs=[empty | {"name": name}]) for name in NAMES], "/api/v1/lineage")
    b.post([event(name, "COMPLETE") for name in NAMES[::2]], "/api/v1/lineage")
    wait_for(lambda: len(a.alerts()) == len(NAMES) // 2)
    assert a.stop(signal.SIGTERM) == 0
    await_shares(b)
    b.post([event(name, "COMPLETE") for name in NAMES[1::2]], "/api/v1/lineage")
    wait_for(lambda: silent_runs(b) == {f"pg/{name}": 1 for name in NAMES}, 20)


def test_a_killed_worker_is_back_within_its_session_on_another_port_and_its_peer_finds_it(start):
    a, b = start("a"), start("b")
    await_shares(a, b)
    feed(a, 1)
    a.stop()
    a = start("a")
    await_shares(a, b)
    feed(b, 2)
    # Had the first session run out, the peer would have had every shard in between.
    assert "shards [0, 1, 2, 3]" not in b.log
    assert "Traceback" not in a.log


def test_workers_with_one_host_name_and_path_are_told_apart_by_their_first_urls(tmp_path):
    first = group.instance_id(tmp_path, "http://a:1")
    assert group.instance_id(tmp_path, "http://a:2") == first
    (tmp_path / "first-url").unlink()
    assert group.instance_id(tmp_path, "http://a:2") != first
    (tmp_path / "first-url").unlink()
    assert group.instance_id(tmp_path, "http://a:1") == first


def test_sigterm_checkpoints_what_has_been_read(start, broker, app_id):
    worker = start()
    worker.post([run | {"rows_written": 5} for run in empty_runs()])
    wait_for(lambda: silent_runs(worker) == dict.fromkeys(NAMES, 0))
    assert worker.stop(signal.SIGTERM) == 0
    stored = {record.key for record in Kafka(broker).committed(f"{app_id}.changelog")}
    assert {b"p" + name.encode() for name in NAMES} <= stored


def test_partitions_added_to_the_changelog_move_no_pipeline(start, broker, app_id):
    worker = start()
    feed(worker, 1)
    worker.stop(signal.SIGTERM)
    admin = AdminClient({"bootstrap.servers": broker})
    admin.create_partitions([NewPartitions(f"{app_id}.changelog", 7)])[f"{app_id}.changelog"].result()
    shutil.rmtree(worker.data_dir)
    worker.start()
    feed(worker, 2)
    assert readiness(worker)["shards"] == [0, 1, 2, 3]
    assert_each_alert_came_once(broker, app_id, 2 * len(NAMES))


@pytest.mark.parametrize("own_checkpoints", [1, 6])
def test_a_data_folder_from_another_changelog_is_rebuilt(start, broker, app_id, own_checkpoints):
    stranger, worker = start("stranger", "--app-id", f"{app_id}-other"), start()
    stranger.post(empty_runs(["p-strange"]))
    for total in (1, 2, 3):
        stranger.post(empty_runs())
        wait_for(lambda total=total: len(stranger.alerts()) == 1 + total * len(NAMES))
    for total in range(own_checkpoints):
        feed(worker, total + 1)
    for each in (stranger, worker):
        each.stop(signal.SIGTERM)
    shutil.rmtree(worker.data_dir / app_id)
    (stranger.data_dir / f"{app_id}-other").rename(worker.data_dir / app_id)
    worker.start()
    feed(worker, own_checkpoints + 1)
    assert "does not match the changelog" in worker.log
    assert_each_alert_came_once(broker, app_id, (own_checkpoints + 1) * len(NAMES))


def test_an_open_upstream_transaction_is_named(start, broker, app_id):
    worker = start()
    producer = Producer({"bootstrap.servers": broker, "transactional.id": f"{app_id}-upstream"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(f"{app_id}.runs", json.dumps(empty_runs()[0]), partition=2)
    producer.flush(60)
    wait_for(lambda: readiness(worker)["stalled_inputs"])
    status, text = worker.request("/readyz")
    assert status == 503
    assert re.match(
        rf"behind by .*{app_id}.runs/2 is stalled: a producer's transaction", json.loads(text)["reason"]
    )
    assert (
        f'freshness_input_stalled{{partition="2",topic="{app_id}.runs"}} 1.0' in worker.request("/metrics")[1]
    )
    producer.commit_transaction(60)
    wait_for(lambda: worker.ready() and silent_runs(worker) == {"p0": 1})


def test_input_that_was_deleted_before_it_was_read_is_reported(start, broker, app_id):
    worker = start()
    wait_for(lambda: Kafka(broker).committed(f"{app_id}.changelog"))
    worker.stop(signal.SIGTERM)
    producer = Producer({"bootstrap.servers": broker})
    for run in empty_runs(NAMES[:5]):
        producer.produce(f"{app_id}.runs", json.dumps(run), partition=1)
    producer.flush(60)
    admin = AdminClient({"bootstrap.servers": broker})
    [deletion] = admin.delete_records([TopicPartition(f"{app_id}.runs", 1, 3)]).values()
    deletion.result()
    worker.start()
    wait_for(lambda: silent_runs(worker) == {"p3": 1, "p4": 1})
    assert readiness(worker)["lost_records"] == 3
    assert "freshness_input_lost_records_total 3.0" in worker.request("/metrics")[1]
    assert f"INPUT LOST: offsets 0 to 2 of {app_id}.runs/1" in worker.log
    [refusal] = wait_for(lambda: Kafka(broker).committed(f"{app_id}.rejected"))
    assert b"deleted before they were read" in refusal.value


@asynccontextmanager
async def in_process(broker, app_id, contracts):
    settings = Settings(Cluster(broker), Topics.of(app_id), contracts.parent / "data", "http://a", 1, 0)
    worker = Worker(WatchedContracts([contracts]), DAY, settings)
    running = asyncio.create_task(worker.run())
    try:
        await until(lambda: worker.counters.last_checkpoint_ms)
        yield worker
    finally:
        worker.stop()
        await running


async def test_a_stuck_worker_fails_its_health_check(broker, app_id, contracts, monkeypatch):
    async with in_process(broker, app_id, contracts) as worker:
        application = server.application(worker, server.Listen("127.0.0.1", 0))
        async with TestClient(TestServer(application)) as client:
            assert (await client.get("/healthz")).status == 200
            unstuck = asyncio.Event()
            monkeypatch.setattr(watch.Inputs, "fetch", lambda _: unstuck.wait())
            monkeypatch.setattr(server, "STUCK_AFTER_MS", 500)
            await asyncio.sleep(1.5)
            answer = await client.get("/healthz")
            unstuck.set()
            assert answer.status == 503
            assert "stuck for" in (await answer.json())["reason"]


async def test_the_hold_after_an_outage_outlives_the_worker_that_saw_it(broker, app_id, contracts):
    async with in_process(broker, app_id, contracts) as first:
        assert first.grace_ends_ms == 0
        first.note_outage(now_ms() - MINUTE)
    async with in_process(broker, app_id, contracts) as second:
        assert second.grace_ends_ms == first.grace_ends_ms > now_ms()


async def test_after_a_long_absence_producers_get_time_to_reconnect(broker, app_id, contracts, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("tracker.live.session.wall_ms", lambda: now_ms() - MINUTE)
        async with in_process(broker, app_id, contracts):
            pass
    async with in_process(broker, app_id, contracts) as worker:
        assert now_ms() < worker.grace_ends_ms < now_ms() + MINUTE
