import json
import re
import signal
import socket
import urllib.request
from itertools import takewhile

from tests.support.processes import Process, Tracker, freshness, now_ms, wait_for
from tracker.core.views import slis_of
from tracker.demo import harborlight, stage, traffic
from tracker.formats.contracts import load_contracts
from tracker.model.events import time_of
from tracker.model.times import DAY, HOUR, SECOND
from tracker.replay.driver import replayed


def test_the_demo_shows_a_breach_a_silent_success_and_a_recovery_and_leaves_nothing_behind(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with Process(tmp_path, "demo", "--port", port, env={"TMPDIR": str(scratch)}) as demo:
            wait_for(lambda: "RECOVERED" in demo.stdout)
            url = re.search(r"http://127.0.0.1:\d+", demo.stdout)[0]
            assert url != f"http://127.0.0.1:{port}"
            with urllib.request.urlopen(f"{url}/api/pipelines/orders") as answer:
                assert json.load(answer)["state"] == "ok"
            assert list(scratch.iterdir())
            assert demo.stop(signal.SIGINT) == 0
    assert re.search(r"BREACH +fraud_scoring .*\[pages risk\]", demo.stdout)
    assert re.search(r"SILENT SUCCESS +ml_features", demo.stdout)
    assert (demo.log, list(scratch.iterdir())) == ("", [])


def test_every_round_pages_the_root_cause_and_holds_its_downstream():
    start, alerts = 1_800_000_000_000, []
    seconds = range(2 * traffic.ROUND_SECONDS)
    runs = [run for second in seconds for run in traffic.runs_at(second, start + second * SECOND)]
    with replayed([runs], load_contracts([stage.CONTRACTS]), on_alerts=alerts.extend):
        pass
    assert [a.pipeline for a in alerts if a.page] == ["fraud_scoring", "raw_clicks", "inventory_sync"] * 2
    held = [(a.pipeline, a.details["upstream"]) for a in alerts if a.held_by and a.state == "firing"]
    assert held == [("sessions", "raw_clicks"), ("exec_dashboard", "raw_clicks")] * 2


def test_the_moved_month_keeps_its_figures_and_goes_on_without_incident():
    now = 1_800_000_000_000 // DAY * DAY + 15 * HOUR
    for until, expected in ((now, (685, 27)), (now + 40 * DAY, (720, 30))):
        events = list(takewhile(lambda e, until=until: time_of(e) <= until, harborlight.events_around(now)))
        with replayed([events], load_contracts([stage.CONTRACTS]), until_ms=until) as engine:
            slis = slis_of(engine.pipelines["orders"], until)
        assert (slis["combined"].good, slis["availability"].good) == expected
        assert (slis["combined"].total, slis["availability"].total) == (720, 30)


def test_with_a_broker_the_traffic_reaches_a_worker(tmp_path, broker, app_id):
    kafka, began = ("--broker", broker, "--app-id", app_id), now_ms()
    result = freshness("demo", *kafka, "--duration", "2")
    assert result.returncode == 0, result.stderr
    with Tracker(tmp_path, stage.CONTRACTS, *kafka) as worker:
        wait_for(lambda: all(row["watermark_ms"] for row in worker.get("/api/pipelines")))
        assert worker.get("/api/pipelines/fraud_scoring")["watermark_ms"] > began
        assert worker.get("/api/pipelines/orders")["slis"]["availability"]["good"] == 27
