"""Stored data as a release wrote it, and what must be read back from it.

`python -m tests.store.fixture` writes the folder for the current format. Run it once for a new version,
and never again: the fixture of a released format stands for users' data.
"""

import gzip
import json
import shutil
import tarfile
import tempfile
from itertools import repeat
from pathlib import Path

import msgspec

from tests.support.timeline import DAY, HOUR, landing, ms, run, seen, snooze
from tracker.core.engine import DEFAULT_RETENTION_MS
from tracker.core.views import budget_of, slis_of, status_of
from tracker.formats.contracts import load_contracts
from tracker.live.session import AlertsKept, Counters, Session
from tracker.model.events import Lineage
from tracker.store.layout import FORMAT_VERSION
from tracker.store.shard import ShardStore
from tracker.web.api import newest_alerts

HERE = Path(__file__).parent
DAYS = 25
SHARD = Path("standalone", "shard-0")
_STARTED = {
    "eventType": "START",
    "eventTime": "2026-10-01T23:00:00Z",
    "run": {"runId": "3f6c1c1e-8d0b-4c56-9d0e-0a5a3f1f7b11"},
    "job": {"namespace": "scheduler", "name": "load"},
    "outputs": [{"namespace": "db", "name": "pending"}],
}


def open_session(fixture, shard_folder):
    store = ShardStore(shard_folder, durable=True)
    contracts = load_contracts([fixture / "contracts.yaml"])
    return Session(contracts, {0: store}, 1, DEFAULT_RETENTION_MS, Counters(), first_clock_ms=ms(0))


def unpack_folder(fixture, data_dir):
    with tarfile.open(fixture / "data.tar.gz") as archive:
        archive.extractall(data_dir, filter="data")


def changelog_of(fixture):
    return msgspec.msgpack.decode(gzip.decompress((fixture / "changelog.msgpack.gz").read_bytes()))


def reading(session):
    """All that a user can learn from the stored data, and the alerts of the next quiet day."""
    engine = session.engine
    now = engine.clock.wall = engine.clock.now
    found = {
        name: {
            "status": status_of(pipeline, now),
            "slis": slis_of(pipeline, now),
            "budget": budget_of(pipeline, now),
            "runs": [(row.run_id, row.rows) for row in pipeline.runs.since()],
            "landings": [(row.landed_ms, row.rows) for row in pipeline.landings.since()],
            "upstream": engine.graph.upstream_of(name),
        }
        for name, pipeline in engine.pipelines.items()
    }
    found["snoozes"] = engine.snoozes.active(now)
    found["unfinished_lineage_runs"] = len(engine.open_lineage_runs)
    found["alerts"] = [each["id"] for each in newest_alerts(session, 0, None, 1000)]
    engine.advance(now + ms(DAY) - ms(0))
    found["next_alerts"] = sorted((a.id, a.pipeline, a.type, a.state, a.page) for a in engine.take_alerts())
    return json.loads(msgspec.json.encode(found))


def _hour_of_events(hour):
    at, day = hour * HOUR + 10, hour // 24
    if hour % 24 < 19 or (hour % 24 == 23 and day < DAYS - 1):
        yield run(
            at, at - 5, 0 if hour % 50 == 7 else 100, "failed" if hour % 31 == 9 else "success", "source"
        )
    if hour % 6 == 0 or hour % 6 == 3:
        yield run(at, at - 9, 40, name="reader")
    if hour % 24 == 3:
        yield seen(at, name="backup", check="restore", error="no backup" if day == 20 else None)
        if day != 22:
            start = (day - 1) * DAY - 2 * HOUR
            yield landing(start, at, 500 + day, "daily", reconciled=day != 9, shard_count=2 - (day == 15))
    if hour == 5:
        yield seen(at, at - 1, "backup")
        yield seen(at, name="heartbeat", check="tracer", error="refused")
        yield Lineage("daily", ("source",), ms(at))
        yield run(at, at, name="no contract ☃")
    if hour == DAYS * 24 - 2:
        yield snooze(at, at + 12 * HOUR, "read*")


def write(fixture, scratch):
    session, changelog = open_session(fixture, scratch / SHARD), []
    engine = session.engine
    # As if it had been started at the beginning of its story.
    for pipeline in engine.pipelines.values():
        pipeline.state.watched_ms = ms(0)
    session.read("lineage", [json.dumps(_STARTED).encode()])
    for hour in range(DAYS * 24):
        engine.clock.wall = now = ms(hour * HOUR + 10)
        assert not engine.apply(list(_hour_of_events(hour)), repeat(now))
        engine.advance(now)
        engine.caught_up()
        if hour % 48 == 47 or hour == DAYS * 24 - 1:
            commits = session.prepare(AlertsKept(1000, 1000))
            changelog += commits[0].records.items()
            session.store(commits)
    # From memory, so that the expectation does not pass through the code that loads.
    expected = reading(session)
    session.stores[0].close()
    with tarfile.open(fixture / "data.tar.gz", "w:gz") as archive:
        for file in sorted((scratch / SHARD).iterdir()):
            if not file.name.startswith("LOG"):
                archive.add(file, file.relative_to(scratch))
    (fixture / "changelog.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(changelog)))
    (fixture / "expected.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


if __name__ == "__main__":
    target = HERE / f"format-{FORMAT_VERSION}"
    if not target.exists():
        target.mkdir()
        shutil.copy(HERE / "format-1" / "contracts.yaml", target)
    with tempfile.TemporaryDirectory() as folder:
        write(target, Path(folder))
