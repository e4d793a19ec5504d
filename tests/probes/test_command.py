"""`freshness probe` and `freshness run` as processes, with PostgreSQL between them."""

import asyncio
import json
import signal
import sys
import threading
import urllib.request
from datetime import UTC, datetime, timedelta

from aiokafka import AIOKafkaConsumer
from prometheus_client.parser import text_string_to_metric_families

from dev.broker import free_port
from tests.probes.rig import serving
from tests.support.processes import Process, Tracker, freshness, now_ms, wait_for
from tracker.model.times import to_ms


class Prober(Process):
    def __init__(self, folder, contracts, *args, env=None):
        self.address = f"127.0.0.1:{free_port()}"
        options = ["--contracts", contracts, "--state-dir", folder / "state", "--listen", self.address]
        super().__init__(folder, "probe", *options, *args, env=env)

    def metrics(self):
        with urllib.request.urlopen(f"http://{self.address}/metrics", timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    def mean_latency(self, stamps):
        """Of the next so many stamps."""
        name = "freshness_tracer_latency_seconds"

        def reaching(count):
            return wait_for(lambda: (seen := self.metrics()).get(f"{name}_count", 0) >= count and seen)

        before = reaching(1)
        after = reaching(before[f"{name}_count"] + stamps)
        total, count = (after[f"{name}_{part}"] - before[f"{name}_{part}"] for part in ("sum", "count"))
        return total / count


def write(folder, text):
    (folder / "contracts.yaml").write_text(text)
    return folder / "contracts.yaml"


class SlowPipeline:
    """HTTP in, a delay, PostgreSQL out."""

    def __init__(self, connection, delay):
        self.connection, self.delay, self.accepts = connection, delay, True
        self.pending = []

    def __call__(self, _, body):
        if not self.accepts:
            return 503, ""
        insert = ("INSERT INTO arrived VALUES (%s)", [body.decode()])
        self.pending.append(threading.Timer(self.delay, self.connection.execute, insert))
        self.pending[-1].start()
        return 202, ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for timer in self.pending:
            timer.cancel()
            timer.join()


POLL_SECONDS = 0.4
TRACED = f"""
tracers:
  pulse: {{every: 500ms, update: {{http: {{url: "${{INTAKE}}", body: "{{stamp}}"}}}}}}
pipelines:
  search:
    service_levels: {{freshness: 3s}}
    probe:
      every: {POLL_SECONDS}s
      tracer: {{name: pulse, sql: {{url: "${{DB}}", query: SELECT max(stamp) FROM arrived}}}}
"""


def test_slowing_a_pipeline_gives_one_breach_and_a_broken_tracer_pages_nobody(tmp_path, postgres):
    postgres.execute("CREATE TABLE arrived (stamp timestamptz)")
    contracts = write(tmp_path, TRACED)
    with (
        postgres.connect() as connection,
        SlowPipeline(connection, 0.5) as pipeline,
        serving(pipeline) as intake,
        Tracker(tmp_path / "tracker", contracts) as tracker,
        Prober(
            tmp_path / "probe", contracts, "--url", tracker.url, env={"INTAKE": intake, "DB": postgres.url}
        ) as probe,
    ):

        def search():
            return next(row for row in tracker.get("/api/pipelines") if row["pipeline"] == "search")

        def breaches():
            found = [each for each in tracker.alerts(type="breach") if each["episode"] not in before]
            return sorted(found, key=lambda each: each["at_ms"])

        wait_for(lambda: search()["watermark_ms"] and not search()["in_breach"])
        assert 0.5 <= probe.mean_latency(4) <= 0.5 + POLL_SECONDS
        # On a slow machine the probe may take longer to start than the threshold allows.
        before = {each["episode"] for each in tracker.alerts(type="breach")}

        pipeline.delay, slowed_ms = 3.5, now_ms()
        wait_for(lambda: search()["watermark_ms"] > slowed_ms)
        assert 3.5 <= probe.mean_latency(4) <= 3.5 + POLL_SECONDS
        assert [(each["state"], each["page"]) for each in breaches()] == [("firing", True)]

        pipeline.delay = 0.5
        wait_for(lambda: len(breaches()) > 1)
        assert [each["state"] for each in breaches()] == ["firing", "resolved"]

        pipeline.accepts = False
        held = wait_for(lambda: breaches()[2:])
        assert [(each["held_by"], each["page"]) for each in held] == [("upstream", False)]
        assert [each["pipeline"] for each in tracker.alerts(type="tracer_failing")] == ["pulse"]
        pipeline.accepts = True
        wait_for(lambda: breaches()[-1]["state"] == "resolved")
        assert sum(each["page"] for each in breaches()) == 1
        assert tracker.alerts(type="tracer_failing", state="resolved")
        assert probe.stop(signal.SIGTERM) == 0


def test_a_late_partition_a_wrong_total_and_a_missing_shard_each_trip_their_own_indicator(tmp_path, postgres):
    # Four hours that were due 20 minutes ago or more; the next is not due for 40 minutes.
    now = datetime.now(UTC)
    hours = [now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=n) for n in (5, 4, 3, 2)]
    grace = timedelta(minutes=now.minute + 40)
    good, late, wrong, short = hours
    since = good + timedelta(hours=1) + grace
    contracts = write(
        tmp_path,
        f"""
pipelines:
  orders:
    service_levels:
      freshness: {{threshold: 1d, field: ordered_at}}
      partitions: {{every: hour, grace: {grace.seconds}s, shards: 3, since: "{since}"}}
    probe:
      sql:
        url: ${{DB}}
        shard_field: region
        landed_field: loaded_at
        reconcile:
          sum: amount
          control: SELECT sum(amount) FROM ledger WHERE booked_at >= :start AND booked_at < :end
          tolerance: 0.1%
""",
    )
    postgres.execute(
        "CREATE TABLE orders (ordered_at timestamptz, region int, amount numeric, loaded_at timestamptz)"
    )
    postgres.execute("CREATE TABLE ledger (booked_at timestamp, amount numeric)")
    runs = []
    for hour in hours:
        loaded = hour + timedelta(hours=1, minutes=10 if hour == late else -10) + grace
        regions = 2 if hour == short else 3
        for region in range(regions):
            postgres.execute("INSERT INTO orders VALUES (%s, %s, 100, %s)", [hour, region, loaded])
        booked = regions * 100 + (5 if hour == wrong else 0.1)
        postgres.execute("INSERT INTO ledger VALUES (%s, %s)", [hour.replace(tzinfo=None), booked])
        run = {
            "run_id": str(hour),
            "completed_ms": to_ms(loaded),
            "status": "success",
            "rows_written": regions,
        }
        runs.append({"pipeline": "orders", **run})

    with Tracker(tmp_path / "tracker", contracts) as tracker:
        tracker.post(runs)
        once = [
            "probe",
            "--contracts",
            contracts,
            "--once",
            "--state-dir",
            tmp_path / "state",
            "--url",
            tracker.url,
        ]
        first = freshness(*once, env={"DB": postgres.url})
        assert first.returncode == 0, first.stderr
        again = freshness(*once, "--format", "json", env={"DB": postgres.url})
        assert [each["max_event_time_ms"] for each in json.loads(again.stdout)] == [to_ms(short)]

        def slis():
            found = tracker.get("/api/pipelines/orders")["slis"]
            return {name: (sli["good"], sli["total"]) for name, sli in found.items() if name != "age"}

        wait_for(lambda: slis()["combined"] == (1, 4))
        each_once = dict.fromkeys(("freshness", "correctness", "coverage"), (3, 4))
        assert slis() == {**each_once, "combined": (1, 4), "availability": (4, 4)}
        for kind, hour in (("partition_incorrect", wrong), ("partition_incomplete", short)):
            assert [each["details"]["partition_start_ms"] for each in tracker.alerts(type=kind)] == [
                to_ms(hour)
            ]
        # With `since` in the past, all four were missing until the probe reported them.
        landed = [each["details"] for each in tracker.alerts(type="partition_late", state="resolved")]
        overdue = [each["partition_start_ms"] for each in landed if each["landed_ms"] > each["deadline_ms"]]
        assert overdue == [to_ms(late)]
        assert not tracker.alerts(type="silent_success")


def test_once_prints_what_it_saw_and_leaves_no_state(tmp_path, sqlite):
    sqlite.execute("CREATE TABLE full (ts); CREATE TABLE empty (ts); INSERT INTO full VALUES ('2026-03-10')")
    defaults = "defaults: {service_levels: {freshness: {field: ts}}, probe: {sql: {url: '${DB}'}}}"
    contracts = write(tmp_path, defaults + "\npipelines: {full: {}, empty: {}, gone: {}}")
    once = ["probe", "--contracts", contracts, "--once", "--state-dir", tmp_path / "state"]
    table = freshness(*once, "--format", "csv", env={"DB": sqlite.url}).stdout
    assert [line.split(",")[:4] for line in table.splitlines()[1:]] == [
        ["empty", "watermark", "no data", ""],
        ["full", "watermark", "ok", "2026-03-10T00:00:00Z"],
        ["gone", "watermark", "failed", ""],
    ]
    assert not (tmp_path / "state").exists()
    unset = freshness(*once, "--only", "f*")
    assert unset.returncode == 2
    assert "the probe of full: the environment variable DB is not set" in unset.stderr


def test_a_restore_result_survives_an_absent_tracker_and_a_restart_without_a_second_run(tmp_path):
    script = f"print(file=open({str(tmp_path / 'runs')!r}, 'a')); exit('no such snapshot')"
    restore = {"command": [sys.executable, "-c", script]}
    contracts = write(tmp_path, json.dumps({"pipelines": {"orders": {"probe": {"restore": restore}}}}))
    tracker = Tracker(tmp_path / "tracker", contracts)
    with Prober(tmp_path / "probe", contracts, "--url", tracker.url) as probe:
        state = tmp_path / "probe" / "state" / "probes.json"
        wait_for(lambda: state.exists() and "no such snapshot" in state.read_text())
        second = freshness(*probe.command[3:])
        assert (second.returncode, "another probe uses" in second.stderr) == (2, True)
    with tracker, probe:
        (alert,) = wait_for(lambda: tracker.alerts(type="restore_failed"))
        assert "exited with status 1: no such snapshot" in alert["summary"]
        assert probe.stop(signal.SIGTERM) == 0
    assert (tmp_path / "runs").read_text() == "\n"


async def test_events_go_to_kafka_keyed_by_pipeline(tmp_path, broker, app_id):
    restore = {"command": [sys.executable, "-c", "pass"]}
    contracts = write(tmp_path, json.dumps({"pipelines": {"orders": {"probe": {"restore": restore}}}}))
    kafka = ["--broker", broker, "--app-id", app_id]
    assert freshness("topics", "create", *kafka).returncode == 0
    consumer = AIOKafkaConsumer(f"{app_id}.runs", bootstrap_servers=broker, auto_offset_reset="earliest")
    with Prober(tmp_path / "probe", contracts, *kafka) as probe:
        async with consumer:
            record = await asyncio.wait_for(consumer.getone(), 60)
        assert probe.stop(signal.SIGTERM) == 0
    assert (record.key, json.loads(record.value)["check"]) == (b"orders", "restore")
