"""From a file or a real OpenLineage client to a real tracker, over HTTP and over Kafka."""

import json
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import nominal_time_run, output_statistics_output_dataset

from tests.support.processes import Tracker, freshness, now_ms, wait_for
from tracker.model.events import Landing, Observation
from tracker.model.times import format_time, to_ms
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.publish import Publisher
from tracker.stream.topics import ensure_topics

CONTRACTS = """
defaults: {service_levels: {freshness: 1d}}
pipelines:
  "tokyo_*": {timezone: Asia/Tokyo}
  orders: {aliases: ["postgres://db:5432/shop.orders"]}
"""


@pytest.fixture(scope="module", params=["http", "kafka"])
def tracker(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracker")
    (folder / "contracts.yaml").write_text(CONTRACTS)
    if request.param == "http":
        tracker = Tracker(folder, folder / "contracts.yaml")
        tracker.address = ["--url", tracker.url]
        tracker.transport = {"type": "http", "url": tracker.url}
    else:
        broker, app_id = request.getfixturevalue("broker"), f"t{uuid.uuid4().hex[:10]}"
        address = ["--broker", broker, "--app-id", app_id]
        tracker = Tracker(folder, folder / "contracts.yaml", *address)
        tracker.address = address
        tracker.transport = {
            "type": "kafka",
            "topic": f"{app_id}.lineage",
            "config": {"bootstrap.servers": broker},
        }
    with tracker:
        yield tracker


def watermarks(tracker):
    return {row["pipeline"]: row["watermark_ms"] for row in tracker.get("/api/pipelines")}


def recently():
    return datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=5)


def test_a_local_time_in_a_spreadsheet_is_read_in_the_trackers_timezone(tracker):
    moment = recently()
    local = f"{moment.astimezone(ZoneInfo('Asia/Tokyo')):%d.%m.%Y %H:%M:%S}"
    text = (
        "Job;Run ID;Status;Completed At;Partition Start;Landed At;Max Event Time\n"
        f"tokyo_runs;1;OK;{local};;;{local}\ntokyo_landings;;;;{local};{local};{local}\n"
    )
    done = freshness(
        "send", "-", *tracker.address, "--map", "pipeline=Job", "--date-order", "dmy", stdin=text
    )
    assert (done.returncode, done.stderr) == (0, "sent 2 events\n")
    wait_for(
        lambda: (
            watermarks(tracker).items() >= {("tokyo_runs", to_ms(moment)), ("tokyo_landings", to_ms(moment))}
        )
    )


def test_a_bad_last_row_keeps_the_whole_file_from_being_sent(tracker):
    def observation(name):
        return json.dumps({"pipeline": name, "observed_ms": now_ms(), "max_event_time_ms": now_ms()}) + "\n"

    done = freshness("send", "-", *tracker.address, stdin=observation("unsent") * 10_000 + "{}\n")
    assert done.returncode == 2
    assert "stdin:10001" in done.stderr
    done = freshness("send", "-", *tracker.address, "--skip-invalid", stdin=observation("sent") + "{}\n")
    assert done.stderr.endswith("skipped 1 invalid row\nsent 1 event\n")
    wait_for(lambda: "sent" in watermarks(tracker))
    assert "unsent" not in watermarks(tracker)


def test_openlineage_files_are_forwarded_oldest_event_first(tracker):
    moment = to_ms(recently())
    base = {"run": {"runId": "r"}, "job": {"namespace": "n", "name": "j"}}
    output = {"namespace": "s3://lake", "name": "clicks"}
    facets = {"freshness_watermark": {"maxEventTime": format_time(moment)}}
    events = [
        base | {"eventType": "COMPLETE", "eventTime": format_time(moment + 9000), "outputs": [output]},
        base
        | {
            "eventType": "RUNNING",
            "eventTime": format_time(moment),
            "outputs": [output | {"facets": facets}],
        },
    ]
    assert freshness("send", "-", *tracker.address, stdin=json.dumps(events, indent=2)).returncode == 0
    wait_for(lambda: watermarks(tracker).get("s3://lake/clicks") == moment)


def test_the_real_openlineage_client_needs_only_a_transport_and_a_run_survives_a_restart(tracker):
    client = OpenLineageClient(config={"transport": tracker.transport})
    interval_end, job, run_id = recently(), Job("airflow", "shop.load"), str(uuid.uuid4())

    def emit(state, run, **datasets):
        time = datetime.now(UTC).isoformat()
        client.emit(RunEvent(eventType=state, eventTime=time, run=run, job=job, producer="test", **datasets))

    def written(namespace):
        rows = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=5)
        return [OutputDataset(namespace, "shop.orders", outputFacets={"outputStatistics": rows})]

    schedule = nominal_time_run.NominalTimeRunFacet(interval_end.isoformat(), interval_end.isoformat())
    emit(RunState.START, Run(run_id, {"nominalTime": schedule}), inputs=[InputDataset("s3://lake", "raw")])
    emit(RunState.COMPLETE, Run(str(uuid.uuid4())), outputs=written("postgres://staging:5432"))
    wait_for(lambda: "postgres://staging:5432/shop.orders" in watermarks(tracker))
    assert watermarks(tracker)["orders"] is None
    tracker.stop(15)
    tracker.start()
    emit(RunState.COMPLETE, Run(run_id), outputs=written("postgres://db:5432"))
    wait_for(lambda: watermarks(tracker)["orders"] == to_ms(interval_end))


def test_what_only_the_tracker_can_refuse_fails_the_command(tmp_path):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    text = f"pipeline,observed_ms\norders,{now_ms()}\norders,{now_ms() + 86_400_000}\n"
    with Tracker(tmp_path, tmp_path / "contracts.yaml") as tracker:
        done = freshness("send", "-", "--url", tracker.url, stdin=text)
    assert done.returncode == 2
    assert "accepted 1 events and refused 1" in done.stderr


def consume(broker, topic):
    command = ["kcat", "-b", broker, "-t", topic, "-Ceq", "-f", "%k %p %s\n"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split(" ", 2) for line in lines]


async def test_events_reach_their_topic_in_order_on_the_partition_that_java_would_choose(broker, app_id):
    cluster, topics, start = Cluster(broker), Topics.of(app_id), now_ms()
    await ensure_topics(cluster, topics)
    names = [f"größe{n}" for n in range(8)]
    async with Publisher(cluster, topics) as publisher:
        await publisher.publish(Observation("busy", start + n) for n in range(30_000))
        await publisher.publish(Landing(name, start, start) for name in names)
    times = [json.loads(value)["observed_ms"] for *_, value in consume(broker, topics.runs)]
    assert times == list(range(start, start + 30_000))
    command = ["kcat", "-b", broker, "-t", topics.landings, "-PK:", "-X", "partitioner=murmur2"]
    subprocess.run(command, input="".join(f"{name}:x\n" for name in names), text=True, check=True)
    places = [(key, partition) for key, partition, _ in consume(broker, topics.landings)]
    assert (len(places), len(set(places))) == (16, 8)
