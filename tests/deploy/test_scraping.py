"""A real Prometheus against a real worker and notifier."""

import json
import re
import subprocess

from dev.broker import free_port
from tests.notify.stage import notifier
from tests.support.processes import ROOT, Tracker, now_ms, wait_for
from tests.support.prometheus import Prometheus, promtool
from tests.support.servers import program
from tracker.model.times import HOUR

CONTRACTS = """\
pipelines:
  orders:
    service_levels:
      freshness: 1d
      partitions: {every: hour, grace: 10m, target: 0.97}
"""


def test_prometheus_sees_the_age_grow_and_every_metric_that_rules_and_dashboard_use(tmp_path, broker, app_id):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    kafka, listen, now = ["--broker", broker, "--app-id", app_id], f"127.0.0.1:{free_port()}", now_ms()
    hour = now - now % HOUR
    events = [{"run_id": "1", "status": "success", "completed_ms": now, "max_event_time_ms": now - 60_000}]
    events += [{"partition_start_ms": hour - n * HOUR, "landed_ms": hour - (n - 1) * HOUR} for n in (4, 3, 2)]
    tracker = Tracker(tmp_path / "tracker", tmp_path / "contracts.yaml", *kafka)
    jobs = {"freshness-tracker": tracker.url.removeprefix("http://"), "freshness-notify": listen}
    nowhere = f"http://{listen}/unused"
    with (
        Prometheus(tmp_path / "prometheus", jobs) as prometheus,
        tracker,
        notifier(tmp_path, *kafka, "--webhook", nowhere, "--metrics-listen", listen),
    ):
        lines = "\n".join(json.dumps({"pipeline": "orders", **event}) for event in events)
        subprocess.run(
            [program("kcat"), "-P", "-b", broker, "-t", f"{app_id}.runs"], input=lines, text=True, check=True
        )

        def ages():
            found = prometheus.query('freshness_data_age_seconds{pipeline="orders"}[1m]')
            return [float(value) for series in found for _, value in series["values"]]

        wait_for(lambda: len(ages()) >= 3 and prometheus.query("freshness_notify_open_alerts"))
        earlier, later = ages()[-2:]
        assert 0 < earlier < later <= (now_ms() - now) / 1000 + 60
        scraped = set(prometheus.get("/api/v1/label/__name__/values")["data"])
        promtool("check", "metrics", stdin=tracker.request("/metrics")[1])
    files = [ROOT / "deploy/prometheus/rules.yml", ROOT / "deploy/grafana/dashboards/freshness.json"]
    used = {name for file in files for name in re.findall(r"freshness_\w+", file.read_text())}
    assert used and used - scraped == set()
