"""`freshness`, with traps around the steps of a checkpoint. The product itself has no fault hooks.

    python -m chaos.launcher TRAP_FILE [--without-transaction] run ...

The harness writes "ACTION STEP" to the trap file. The worker removes the file when the trap springs.
"""

import asyncio
import os
import signal
import sys
from contextvars import ContextVar
from pathlib import Path

from aiokafka import AIOKafkaProducer

from tracker.cli.main import main
from tracker.live.session import Session
from tracker.store import shard
from tracker.stream import changelog, checkpoint
from tracker.stream.checkpoint import ShardWriter

CHECKPOINT_STEPS = (
    "prepared",
    "begun",
    "alerts_written",
    "state_written",
    "all_written",
    "committing",
    "one_committed",
    "all_committed",
    "one_stored",
    "all_stored",
)
RESTORING = "restoring"
# With the product's 16 MiB, no run would be long enough for a killed worker to leave anything on its disk.
_WRITE_BUFFER_BYTES = 128 * 1024

_carries_alerts = ContextVar("carries_alerts", default=False)


class Trap:
    def __init__(self, file):
        self._file = file

    def action_at(self, step):
        try:
            action, _, wanted = self._file.read_text().partition(" ")
        except FileNotFoundError:
            return None
        return action if wanted == step else None

    def reach(self, step, with_alerts=True):
        if with_alerts and (action := self.action_at(step)):
            self._file.unlink()
            os.kill(os.getpid(), signal.Signals[action])


def _wrap(owner, name):
    """Replace a method by the decorated function, which gets the original as its first argument."""
    original = getattr(owner, name)
    return lambda wrapper: setattr(owner, name, lambda *args, **more: wrapper(original, *args, **more))


def _any_alerts(commits):
    return any(commit.alerts for commit in commits.values())


def trap_the_session(trap):
    storing_alerts = False

    @_wrap(Session, "prepare")
    def prepare(original, *args, **more):
        commits = original(*args, **more)
        trap.reach("prepared", _any_alerts(commits))
        return commits

    @_wrap(Session, "store")
    def store(original, session, commits):
        nonlocal storing_alerts
        storing_alerts = _any_alerts(commits)
        trap.reach("all_committed", storing_alerts)
        try:
            original(session, commits)
        finally:
            storing_alerts = False
        trap.reach("all_stored", _any_alerts(commits))

    @_wrap(shard.ShardStore, "write")
    def write(original, *args, **more):
        original(*args, **more)
        trap.reach("one_stored", storing_alerts)

    @_wrap(changelog, "follow")
    async def follow(original, reader, topic, stores, *, forever):
        if stores and not forever:
            trap.reach(RESTORING)
        await original(reader, topic, stores, forever=forever)


def trap_the_transaction(trap):
    @_wrap(ShardWriter, "commit")
    async def commit(original, writer, commit, *args, **more):
        _carries_alerts.set(bool(commit.alerts))
        return await original(writer, commit, *args, **more)

    @_wrap(AIOKafkaProducer, "begin_transaction")
    async def begin(original, producer):
        await original(producer)
        trap.reach("begun", _carries_alerts.get())

    @_wrap(AIOKafkaProducer, "send_batch")
    async def send_batch(original, producer, batch, topic, **more):
        # The two go out together, so one is kept back for as long as the trap waits for the other.
        own, other = "alerts_written", "state_written"
        if topic.endswith(".changelog"):
            own, other = other, own
        elif not topic.endswith(".alerts"):
            return await original(producer, batch, topic, **more)
        while _carries_alerts.get() and trap.action_at(other):
            await asyncio.sleep(0.01)
        written = await original(producer, batch, topic, **more)
        if _carries_alerts.get() and trap.action_at(own):
            await written
            trap.reach(own)
        return written

    @_wrap(AIOKafkaProducer, "commit_transaction")
    async def commit_transaction(original, producer):
        with_alerts = _carries_alerts.get()
        trap.reach("all_written", with_alerts)
        # The request is on its way by then, and the worker never learns the answer.
        asyncio.get_running_loop().call_later(0.001, trap.reach, "committing", with_alerts)
        await original(producer)
        trap.reach("one_committed", with_alerts)


def shrink_write_buffers():
    @_wrap(shard, "_options")
    def options(original, *args):
        chosen = original(*args)
        chosen.set_write_buffer_size(_WRITE_BUFFER_BYTES)
        return chosen


def remove_the_transaction():
    @_wrap(AIOKafkaProducer, "__init__")
    def start(original, producer, **settings):
        original(producer, **settings | {"transactional_id": None, "enable_idempotence": True})

    async def nothing(*_):
        pass

    checkpoint.end_hanging_transaction = nothing
    for name in ("begin_transaction", "send_offsets_to_transaction", "commit_transaction"):
        setattr(AIOKafkaProducer, name, nothing)


if __name__ == "__main__":
    trap, arguments = Trap(Path(sys.argv[1])), sys.argv[2:]
    if arguments[0] == "--without-transaction":
        remove_the_transaction()
        del arguments[0]
    shrink_write_buffers()
    trap_the_session(trap)
    trap_the_transaction(trap)
    main(arguments)
