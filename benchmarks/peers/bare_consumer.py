"""The ceiling for aiokafka's consumer: fetch every record, look at none, commit once."""

import gc

import uvloop
from aiokafka import AIOKafkaConsumer
from job import job, mark, total


async def main():
    async with AIOKafkaConsumer(
        job.topic,
        bootstrap_servers=job.broker,
        group_id=job.app_id,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        # The commit must not queue behind an empty fetch.
        fetch_max_wait_ms=50,
    ) as consumer:
        await consumer.getone()
        mark("first-record")
        seen = 1
        while seen < total:
            seen += sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))
        await consumer.commit()


gc.disable()
uvloop.run(main())
