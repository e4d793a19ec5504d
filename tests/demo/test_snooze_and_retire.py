import json

import pytest

from tests.support.processes import Tracker, freshness, now_ms, wait_for

CONTRACTS = """
pipelines:
  "*": {service_levels: {freshness: 10s}}
"""


@pytest.fixture
def tracker(tmp_path):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    with Tracker(tmp_path, tmp_path / "contracts.yaml") as started:
        yield started


def stale_run(name):
    times = {"completed_ms": now_ms(), "max_event_time_ms": now_ms() - 20_000}
    return {"pipeline": name, "run_id": "r", "status": "success", "rows_written": 1, **times}


def succeed(tracker, *args):
    result = freshness(*args, "--url", tracker.url)
    assert result.returncode == 0, result.stderr
    return result


def test_a_snooze_outlives_a_crash_and_its_cancellation_pages_what_is_still_open(tracker):
    made = succeed(tracker, "snooze", "raw_*", "--for", "6h", "--reason", "migration", "--format", "json")
    [snooze] = json.loads(made.stdout)
    assert snooze["until_ms"] - snooze["created_ms"] == 6 * 3_600_000
    assert "match now: none" in made.stderr
    tracker.stop()
    tracker.start()

    tracker.post([stale_run("raw_orders"), stale_run("orders")])
    wait_for(lambda: len(tracker.alerts(type="breach")) == 2)
    assert [alert["pipeline"] for alert in tracker.alerts(page=True)] == ["orders"]
    assert [alert["pipeline"] for alert in tracker.alerts(held_by="snooze")] == ["raw_orders"]
    listed = succeed(tracker, "snooze", "list").stdout.splitlines()[1].split()
    assert listed == [snooze["id"], "raw_*", snooze["until"], "migration"]

    succeed(tracker, "snooze", "cancel", snooze["id"])
    wait_for(lambda: tracker.alerts(page=True, pipeline="raw_orders"))
    tracker.stop()
    tracker.start()
    assert tracker.get("/api/snoozes") == []


def test_mistaken_snoozes_are_explained_and_silence_nothing(tracker):
    for args, explanation in {
        ("orders",): "--for 6h --reason",
        ("raw_a", "raw_b", "--for", "1h", "--reason", "x"): "in quotes",
        ("orders", "--for", "6", "--reason", "x"): "'--for'",
        ("orders", "--for", "100d", "--reason", "x"): "limit of 90d",
        ("cancel", "nope"): "no active snooze",
    }.items():
        result = freshness("snooze", *args, "--url", tracker.url)
        assert (result.returncode, explanation in result.stderr) == (2, True), result.stderr
    assert tracker.get("/api/snoozes") == []
    succeed(tracker, "snooze", "list", "--for", "1h", "--reason", "a pipeline called list")
    assert [each["pattern"] for each in tracker.get("/api/snoozes")] == ["list"]


def test_retiring_under_a_pattern_resolves_alerts_and_drops_metrics_until_a_newer_event(tracker):
    names = ["old", "..", "s3://b/../a b?#%2F{x}"]
    tracker.post([stale_run(name) for name in (*names, "kept")])
    wait_for(lambda: len(tracker.alerts(page=True)) == 4)
    assert 'pipeline="old"' in tracker.request("/metrics")[1]
    for name in names:
        succeed(tracker, "retire", name)
    assert [alert["pipeline"] for alert in tracker.alerts(state="resolved")] == names
    tracker.stop()
    tracker.start()

    metrics = tracker.request("/metrics")[1]
    assert 'pipeline="kept"' in metrics and 'pipeline="old"' not in metrics
    assert [row["pipeline"] for row in tracker.get("/api/pipelines")] == ["kept"]
    again = freshness("retire", "old", "--url", tracker.url)
    assert again.returncode == 2 and "no pipeline is called 'old'" in again.stderr

    tracker.post([stale_run("old")])
    wait_for(lambda: len(tracker.alerts(page=True, pipeline="old")) == 2)
