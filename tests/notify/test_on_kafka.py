"""The commands, run against a real alerts topic."""

import csv
import json
import signal
import threading
import urllib.request

from dev.broker import free_port
from tests.notify.stage import AlertTopic, firing, notifier, resolved
from tests.support.processes import Process, freshness, wait_for
from tests.support.prometheus import promtool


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
