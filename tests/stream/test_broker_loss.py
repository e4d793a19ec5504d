"""What a worker and `send` do when their broker dies, or stops answering."""

import json
import signal
from contextlib import ExitStack

import pytest
from aiokafka import AIOKafkaProducer

from chaos.kafka import Kafka
from dev.broker import Broker
from tests.support.processes import Tracker, now_ms, wait_for
from tracker.model.errors import UserError
from tracker.stream import publish
from tracker.stream.cluster import Cluster, Topics
from tracker.stream.topics import ensure_topics

# What Docker allows between SIGTERM and SIGKILL.
SUPERVISOR_SECONDS = 10


@pytest.fixture(params=[signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def doomed(request, tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        yield broker.address, lambda: broker.process.send_signal(request.param)


@pytest.fixture
def contracts(tmp_path):
    path = tmp_path / "contracts.yaml"
    path.write_text("pipelines: {p: {service_levels: {freshness: 1h}}}")
    return path


def empty_run():
    run = {"pipeline": "p", "run_id": "r", "status": "success", "rows_written": 0}
    return run | {"completed_ms": now_ms(), "max_event_time_ms": now_ms()}


async def test_send_gives_up_and_workers_stop_cleanly(doomed, contracts, tmp_path, monkeypatch):
    address, strike = doomed
    with ExitStack() as stack:
        # With one shard, the second stands by.
        workers = [
            stack.enter_context(Tracker(tmp_path / name, contracts, "--broker", address, "--shards", 1))
            for name in "ab"
        ]
        workers[0].post([empty_run()])
        wait_for(lambda: workers[0].alerts())

        def parcels():
            yield "runs", ["p"] * 3, [json.dumps(empty_run()).encode()] * 3
            strike()
            monkeypatch.setattr(publish, "TIMEOUT_SECONDS", 1)
            yield "runs", ["p"], [json.dumps(empty_run()).encode()]

        with pytest.raises(UserError, match=f"Kafka at {address} stopped answering .*3 events were sent"):
            await publish.publish_parcels(Cluster(address), Topics.of(), parcels())

        for worker in workers:
            worker.process.terminate()
        assert [worker.process.wait(SUPERVISOR_SECONDS) for worker in workers] == [0, 0]
        for worker in workers:
            assert "Traceback" not in worker.log
            assert "Unclosed" not in worker.log


async def leave_hanging(address, app_id, roles):
    """Shard 0's records in a transaction that the coordinator knows nothing of, as after a lost marker."""
    await ensure_topics(Cluster(address), Topics.of(app_id), 1)
    async with AIOKafkaProducer(bootstrap_servers=address, transactional_id=f"{app_id}-shard-0") as producer:
        await producer.begin_transaction()
        producer._txn_manager.maybe_add_partition_to_txn = lambda _: None
        for role in roles:
            await producer.send_and_wait(f"{app_id}.{role}", b"hanging", b"key", partition=0)


async def test_a_transaction_that_the_broker_left_open_ends_as_its_changelog_did(contracts, tmp_path):
    cases = {"whole": (["changelog", "alerts", "commands"], False), "part": (["alerts"], True)}
    with Broker(
        tmp_path / "kafka", settings={"transaction.partition.verification.enable": "false"}
    ) as broker:
        for app_id, (roles, committed) in cases.items():
            await leave_hanging(broker.address, app_id, roles)
            with Tracker(
                tmp_path / app_id, contracts, "--broker", broker.address, "--app-id", app_id
            ) as worker:
                assert len(Kafka(broker.address).committed(f"{app_id}.alerts")) == committed
                worker.post([empty_run()])
                wait_for(worker.alerts)
                *_, last = Kafka(broker.address).committed(f"{app_id}.alerts")
                assert json.loads(last.value)["type"] == "silent_success"
