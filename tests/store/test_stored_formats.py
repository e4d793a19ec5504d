import json

import msgspec
import pytest
from confluent_kafka import Producer

from tests.store.fixture import HERE, SHARD, changelog_of, open_session, reading, unpack_folder
from tests.support.kcat import consume
from tests.support.processes import Tracker, freshness
from tracker.core import keys
from tracker.store.layout import FORMAT_VERSION
from tracker.store.shard import ShardStore

CURRENT = HERE / f"format-{FORMAT_VERSION}"
every_format = pytest.mark.parametrize(
    "fixture", [HERE / f"format-{n}" for n in range(1, FORMAT_VERSION + 1)], ids=lambda path: path.name
)
NEWER = msgspec.msgpack.encode({"format": FORMAT_VERSION + 1, "laid out": "differently"})
REFUSAL = f"has stored format {FORMAT_VERSION + 1}, and this release reads up to {FORMAT_VERSION}"


def expected(fixture):
    return json.loads((fixture / "expected.json").read_text())


def publish_changelog(broker, app_id, records):
    created = freshness("topics", "create", "--broker", broker, "--app-id", app_id, "--shards", 1)
    assert created.returncode == 0, created.stderr
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
    for key, value in records:
        producer.produce(f"{app_id}.changelog", value, key, partition=0)
    assert producer.flush(30) == 0


def assert_serves(tracker, fixture):
    """Whatever today's date, these do not change."""
    lasting = ("watermark_ms", "silent_success_runs")
    served = {row["pipeline"]: [row[key] for key in lasting] for row in tracker.get("/api/pipelines")}
    stored = {name: each["status"] for name, each in expected(fixture).items() if isinstance(each, dict)}
    assert served == {name: [status[key] for key in lasting] for name, status in stored.items()}


def test_the_current_fixture_holds_every_kind_of_record():
    kinds = {value for name, value in vars(keys).items() if name.isupper() and isinstance(value, bytes)}
    assert kinds - {key[:1] for key, _ in changelog_of(CURRENT)} == set()


@every_format
def test_a_data_folder_is_read_back_whole(fixture, tmp_path):
    unpack_folder(fixture, tmp_path)
    assert reading(open_session(fixture, tmp_path / SHARD)) == expected(fixture)


@every_format
def test_a_standalone_tracker_starts_on_the_data_folder(fixture, tmp_path):
    tracker = Tracker(tmp_path, fixture / "contracts.yaml")
    unpack_folder(fixture, tracker.data_dir)
    with tracker:
        assert_serves(tracker, fixture)


@every_format
def test_a_worker_starts_on_the_changelog_and_repeats_no_alert(fixture, broker, app_id, tmp_path):
    publish_changelog(broker, app_id, changelog_of(fixture))
    with Tracker(tmp_path, fixture / "contracts.yaml", "--broker", broker, "--app-id", app_id) as worker:
        assert_serves(worker, fixture)
        assert worker.stop(15) == 0
    written = {alert["id"] for alert in consume(broker, f"{app_id}.alerts")}
    assert written and not written & set(expected(fixture)["alerts"])


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_data_folder_of_a_newer_format_is_refused_and_left_alone(on_kafka, broker, app_id, tmp_path):
    options = ["--broker", broker, "--app-id", app_id] if on_kafka else []
    tracker = Tracker(tmp_path, CURRENT / "contracts.yaml", *options)
    folder = tracker.data_dir / (app_id if on_kafka else "standalone") / "shard-0"
    store = ShardStore(folder, durable=True)
    store.write({keys.POSITION: NEWER})
    store.close()
    result = freshness(*tracker.command[3:])
    assert (result.returncode, REFUSAL in result.stderr) == (2, True), result.stderr
    assert list(ShardStore(folder, durable=True).scan(b"", b"\xff")) == [(keys.POSITION, NEWER)]


def test_a_changelog_of_a_newer_format_is_refused(broker, app_id, tmp_path):
    publish_changelog(broker, app_id, [(keys.POSITION, NEWER)])
    tracker = Tracker(tmp_path, CURRENT / "contracts.yaml", "--broker", broker, "--app-id", app_id)
    result = freshness(*tracker.command[3:])
    assert (result.returncode, REFUSAL in result.stderr) == (2, True), result.stderr
