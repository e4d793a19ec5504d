"""The commands, run against a real alerts topic."""

import asyncio
import csv
import json
import signal
import threading
import urllib.request
from contextlib import aclosing

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from dev.broker import Broker, free_port
from tests.notify.stage import AlertTopic, firing, notifier, resolved
from tests.support.processes import Process, freshness, wait_for
from tests.support.prometheus import promtool
from tracker.model.errors import UserError
from tracker.stream.alerts import read_alerts
from tracker.stream.cluster import Cluster, Topics


def test_a_first_start_on_a_long_history_delivers_only_what_is_open(tmp_path, topic, kafka, hook):
    over = [f"p{number}" for number in range(3000)]
    topic.write(*map(firing, over), firing("open"), b"not an alert", firing("held", held_by="snooze"))
    topic.write(firing("aborted"), commit=False)
    topic.write(*map(resolved, over))
    with notifier(tmp_path, *kafka, "--webhook", hook.url) as running:
        wait_for(lambda: "up to date" in running.log)
        topic.write(resolved("open"))
        wait_for(lambda: ("open", "resolved") in hook.told)
        assert running.stop(signal.SIGTERM) == 0
    assert hook.told == [("open", "firing"), ("open", "resolved")]
    assert "is not an alert" in running.log and "Traceback" not in running.log


def test_a_hanging_receiver_holds_up_no_other_and_its_queue_survives_a_kill(tmp_path, topic, kafka, hooks):
    stuck, healthy, release = hooks(), hooks(), threading.Event()
    stuck.answer = lambda body: release.wait(60) and 503
    listen = f"127.0.0.1:{free_port()}"
    options = ["--webhook", stuck.url, "--webhook", healthy.url, "--metrics-listen", listen]
    with notifier(tmp_path, *kafka, *options, "--log-level", "debug") as running:
        wait_for(lambda: "up to date" in running.log)
        topic.write(firing("a"), resolved("a"))
        wait_for(lambda: running.log.count("told --webhook#2") == 2 and stuck.attempts)
        with urllib.request.urlopen(f"http://{listen}/metrics") as response:
            metrics = response.read().decode()
        release.set()
        wait_for(lambda: "cannot deliver to --webhook: it answered 503" in running.log)
        running.stop()
        stuck.answer = lambda body: 200
        topic.write(firing("b"))
        running.start()
        wait_for(lambda: len(stuck.told) == len(healthy.told) == 3)
    assert stuck.told == healthy.told == [("a", "firing"), ("a", "resolved"), ("b", "firing")]
    assert 'freshness_notify_queued_messages{receiver="--webhook"} 2' in metrics
    promtool("check", "metrics", stdin=metrics)
    assert "s3cret" not in running.log + metrics and stuck.address not in running.log


def test_a_notifier_waits_for_its_topic_and_reads_routed_ones(tmp_path, broker, app_id, kafka, hook):
    with notifier(tmp_path, *kafka, "--route", f"breach={app_id}.pages", "--webhook", hook.url) as running:
        wait_for(lambda: "there is no topic" in running.log)
        AlertTopic(broker, f"{app_id}.pages").write(firing())
        assert wait_for(lambda: hook.told) == [("orders", "firing")]


def test_alerts_prints_the_most_recent_oldest_first(topic, kafka):
    for alert in (firing("a"), firing("=b"), resolved("a")):
        topic.write(alert)
    printed = freshness("alerts", *kafka, "--limit", 2, "--format", "csv")
    rows = list(csv.DictReader(printed.stdout.splitlines()))
    assert [(row["pipeline"], row["state"]) for row in rows] == [("'=b", "firing"), ("a", "resolved")]
    assert "--limit shows more" in printed.stderr
    only_a = json.loads(freshness("alerts", *kafka, "--pipeline", "a", "--format", "json").stdout)
    assert [alert["state"] for alert in only_a] == ["firing", "resolved"]


def test_alerts_follows_with_one_json_object_a_line(tmp_path, topic, kafka):
    topic.write(firing())
    with Process(tmp_path, "alerts", *kafka, "--follow", "--format", "json") as running:
        wait_for(lambda: running.stdout)
        topic.write(resolved())
        wait_for(lambda: running.stdout.count("\n") == 2)
    assert [json.loads(line)["state"] for line in running.stdout.splitlines()] == ["firing", "resolved"]


def test_alerts_names_a_topic_that_does_not_exist(kafka, app_id):
    printed = freshness("alerts", *kafka)
    assert (printed.returncode, f"there is no topic {app_id}.alerts" in printed.stderr) == (2, True)


def test_a_position_that_the_topic_no_longer_has_is_reported(broker, app_id, topic):
    async def first_batch(position):
        async with aclosing(read_alerts(Cluster(broker), Topics.of(app_id), position)) as batches:
            return await anext(batches)

    topic.write(firing())
    assert asyncio.run(first_batch(json.dumps({f"{topic.name}/0": 500}))).missed
    assert not asyncio.run(first_batch(json.dumps({f"{topic.name}/0": 0}))).missed


async def test_a_reader_commits_to_its_group_and_finds_partitions_added_later(broker, app_id, monkeypatch):
    monkeypatch.setattr("tracker.stream.alerts._CHECK_SECONDS", 0)
    topics = Topics.of(app_id, {"warning": f"{app_id}.warnings"})
    await asyncio.to_thread(lambda: AlertTopic(broker, topics.alerts).write(firing("a")))
    read = []
    async with aclosing(read_alerts(Cluster(broker), topics, group=app_id)) as batches:
        while len(read) < 1:
            read += (await anext(batches)).alerts
        await anext(batches)
        await asyncio.to_thread(lambda: AlertTopic(broker, f"{app_id}.warnings").write(firing("b")))
        while len(read) < 2:
            read += (await anext(batches)).alerts
    admin = AIOKafkaAdminClient(bootstrap_servers=broker)
    await admin.start()
    committed = await admin.list_consumer_group_offsets(app_id)
    await admin.close()
    assert [alert.pipeline for _, alert in read] == ["a", "b"]
    assert sum(each.offset for each in committed.values()) >= 1


async def test_losing_the_broker_is_an_error_that_the_notifier_can_retry(tmp_path, monkeypatch):
    monkeypatch.setattr("tracker.stream.alerts._CHECK_SECONDS", 0)
    with Broker(tmp_path) as own:
        await asyncio.to_thread(AlertTopic, own.address, "freshness.alerts")
        batches = read_alerts(Cluster(own.address), Topics.of())
        await anext(batches)
        await anext(batches)
    await asyncio.sleep(0.3)
    with pytest.raises(UserError, match="Kafka at"):
        async for _ in batches:
            pass
