"""A stock Faust agent with a RocksDB table."""

import asyncio
import sys

import faust
from job import NOTHING_YET, folder, job, mark, total

app = faust.App(
    job.app_id,
    broker=f"kafka://{job.broker}",
    store="rocksdb://",
    datadir=folder / "state",
    topic_partitions=len(job.end_offsets),
    topic_disable_leader=True,
    web_enabled=False,
    # Recovery otherwise waits three seconds before the first record.
    stream_recovery_delay=0,
)
runs = app.topic(job.topic, key_type=bytes)
silent_successes = app.topic(job.output)
table = app.Table("state", default=lambda: NOTHING_YET)


async def commit_now():
    await app.producer.flush()
    await app.consumer.commit()


@app.agent(runs)
async def track(stream):
    async for seen, run in stream.enumerate(1):
        if seen == 1:
            mark("first-record")
        if run["status"] == "success":
            name = run["pipeline"]
            completed, watermark, silent = table[name]
            if run["rows_written"] == 0:
                table[name] = (completed, watermark, silent + 1)
                await silent_successes.send(key=name, value={"pipeline": name, "run_id": run["run_id"]})
            elif (run["completed_ms"], run["max_event_time_ms"]) > (completed, watermark):
                table[name] = (run["completed_ms"], run["max_event_time_ms"], silent)
        if seen == total:
            # As a task, because this record is acknowledged only when the loop asks for the next.
            app.add_future(asyncio.ensure_future(commit_now()))


sys.argv[1:] = ["worker", "--loglevel", "warn"]
app.main()
