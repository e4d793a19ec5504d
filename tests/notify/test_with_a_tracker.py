"""From an event, through a running tracker, to a receiver."""

import json
import shutil
import subprocess
import uuid

import pytest

from tests.notify.stage import notifier
from tests.support.alertmanager import Alertmanager
from tests.support.processes import Process, Tracker, freshness, now_ms, wait_for
from tests.support.servers import program
from tracker.model.times import HOUR, format_time

CONTRACTS = """\
pipelines:
  orders:
    aliases: ["warehouse/orders"]
    owner: settlement
    service_levels: {freshness: 1h}
  "raw_*":
    service_levels: {freshness: 1h}
"""


@pytest.fixture
def contracts(tmp_path):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    return tmp_path / "contracts.yaml"


def lineage_event(watermark_ms):
    facets = {"freshness_watermark": {"maxEventTime": format_time(watermark_ms)}}
    return {
        "eventType": "COMPLETE",
        "eventTime": format_time(now_ms()),
        "run": {"runId": str(uuid.uuid4())},
        "job": {"namespace": "etl", "name": "load_orders"},
        "outputs": [{"namespace": "warehouse", "name": "orders", "outputFacets": facets}],
    }


def run(pipeline, age_ms):
    now = now_ms()
    times = {"completed_ms": now, "max_event_time_ms": now - age_ms}
    return {"pipeline": pipeline, "run_id": uuid.uuid4().hex, "status": "success", **times}


def test_an_openlineage_breach_fires_and_resolves_in_alertmanager_over_a_kill(
    tmp_path, contracts, broker, app_id, kafka, hook
):
    def publish(event):
        command = [program("kcat"), "-P", "-b", broker, "-t", f"{app_id}.lineage"]
        subprocess.run(command, input=json.dumps(event), text=True, check=True)

    with (
        Alertmanager(tmp_path / "alertmanager", hook.url) as manager,
        Tracker(tmp_path / "tracker", contracts, *kafka) as tracker,
        notifier(tmp_path, *kafka, "--alertmanager", manager.url) as running,
    ):
        publish(lineage_event(now_ms() - HOUR + 2000))
        (alert,) = wait_for(lambda: hook.bodies and manager.firing(alertname="FreshnessBreach"))
        running.stop()
        publish(lineage_event(now_ms()))
        wait_for(lambda: tracker.alerts(type="breach", state="resolved"))
        assert manager.firing(alertname="FreshnessBreach")
        running.start()
        wait_for(lambda: hook.bodies[-1]["status"] == "resolved")
        assert manager.firing() == []
        following = freshness("alerts", "--url", tracker.url, "--follow")
    assert {"pipeline": "orders", "owner": "settlement", "severity": "page"}.items() <= alert[
        "labels"
    ].items()
    assert [body["status"] for body in hook.bodies] == ["firing", "resolved"]
    assert (following.returncode, "--broker" in following.stderr) == (2, True)


def test_a_standalone_trackers_alerts_are_delivered_across_its_restart_and_its_wipe(
    tmp_path, contracts, hook
):
    with Tracker(tmp_path / "tracker", contracts) as tracker:
        tracker.post([run("raw_over", 2 * HOUR), run("raw_open", 2 * HOUR)])
        wait_for(lambda: len(tracker.alerts(page=True)) == 2)
        tracker.post(run("raw_over", 0))
        wait_for(lambda: tracker.alerts(state="resolved"))
        with notifier(tmp_path, "--url", tracker.url, "--webhook", hook.url):
            wait_for(lambda: hook.told)
            tracker.stop()
            tracker.start().post([run("raw_open", 0), run("raw_wiped", 2 * HOUR)])
            wait_for(lambda: len(hook.told) == 3)
            tracker.stop()
            shutil.rmtree(tracker.data_dir)
            tracker.start()
            wait_for(lambda: len(hook.told) == 4)
    assert sorted(hook.told) == [
        (p, state) for p in ("raw_open", "raw_wiped") for state in ("firing", "resolved")
    ]
    assert "no longer has a record" in hook.bodies[-1]["summary"]


def test_alerts_prints_and_follows_a_standalone_tracker(tmp_path, contracts):
    with Tracker(tmp_path / "tracker", contracts) as tracker:
        tracker.post(run("raw_clicks", 2 * HOUR))
        wait_for(lambda: tracker.alerts(page=True))
        printed = freshness("alerts", "--url", tracker.url, "--format", "json")
        assert json.loads(printed.stdout) == tracker.alerts()
        with Process(tmp_path / "follower", "alerts", "--url", tracker.url, "--follow") as follower:
            wait_for(lambda: "firing" in follower.stdout)
            tracker.post(run("raw_clicks", 0))
            wait_for(lambda: "resolved" in follower.stdout)


def test_a_notifier_with_the_wrong_token_stops_and_says_so(tmp_path, contracts, hook):
    with Tracker(tmp_path / "tracker", contracts, env={"FRESHNESS_TOKEN": uuid.uuid4().hex}) as tracker:
        result = freshness(
            "notify", "--url", tracker.url, "--webhook", hook.url, "--state-dir", tmp_path / "s"
        )
    assert (result.returncode, "401" in result.stderr) == (2, True)
