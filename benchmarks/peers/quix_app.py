"""Quix Streams, with its RocksDB store and changelog."""

import gc

from job import NOTHING_YET, STEADY_FETCHING, folder, job, mark, total
from quixstreams import Application

seen = 0


def count(*_):
    global seen
    seen += 1
    if seen == 1:
        mark("first-record")
    if seen == total:
        # Stopping commits the open checkpoint at once.
        app.stop()


def track(run, state):
    """True for the runs that go to the output topic."""
    if run["status"] != "success":
        return False
    completed, watermark, silent = state.get("state", NOTHING_YET)
    if run["rows_written"] == 0:
        state.set("state", (completed, watermark, silent + 1))
        return True
    if (run["completed_ms"], run["max_event_time_ms"]) > (completed, watermark):
        state.set("state", (run["completed_ms"], run["max_event_time_ms"], silent))
    return False


app = Application(
    broker_address=job.broker,
    consumer_group=job.app_id,
    auto_offset_reset="earliest",
    state_dir=folder / "state",
    consumer_extra_config=STEADY_FETCHING,
    on_message_processed=count,
    loglevel="WARNING",
)
silent_successes = app.dataframe(app.topic(job.topic)).filter(track, stateful=True)
silent_successes[["pipeline", "run_id"]].to_topic(app.topic(job.output))
gc.disable()
app.run()
