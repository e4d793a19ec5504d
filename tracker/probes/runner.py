"""Runs the checks, once or for ever. Each has a task of its own, so a slow one holds up no other."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.model.events import Landing, Observation
from tracker.probes.assembly import DEFAULT_MAX_CONNECTIONS, Assembly
from tracker.probes.checks import Check, Context
from tracker.probes.memory import MemoryFile
from tracker.probes.metrics import Metrics, PrometheusMetrics
from tracker.probes.outbox import Destination, Outbox
from tracker.probes.secrets import Secrets
from tracker.stream.cluster import Cluster

log = logging.getLogger(__name__)

_STAGGER_MS = 100
_SAVE_SECONDS = 2
_LAST_DELIVERY_SECONDS = 3
_ONLY_DELIVERY_SECONDS = 90
# Sleeps are cut into pieces because they follow the monotonic clock, and deadlines follow the wall's.
_LONGEST_SLEEP_MS = 10_000


@dataclass(frozen=True)
class Plan:
    contracts: ContractSet
    state_dir: Path
    only: Sequence[str] = ()
    restores: bool = True
    cluster: Cluster | None = None
    max_connections: int = DEFAULT_MAX_CONNECTIONS

    def checks(self, context: Context, resources: AsyncExitStack) -> list[Check]:
        assembly = Assembly(context, resources, self.cluster, self.max_connections)
        return assembly.checks(self.contracts, self.only, restores=self.restores)


@dataclass(frozen=True)
class Findings:
    events: list[Observation | Landing]
    checks: list[Check]


async def run_once(plan: Plan, destination: Destination | None) -> Findings:
    """With no destination it is a trial, which neither reads nor writes the state."""
    events: list[Observation | Landing] = []
    # As Ctrl-C does, this unwinds and ends any restore command, which has a session of its own.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    async with AsyncExitStack() as resources:
        file = MemoryFile(plan.state_dir)
        if destination:
            resources.enter_context(file.opened())
        checks = plan.checks(Context(events.append, file.memory, Secrets(os.environ)), resources)
        await asyncio.gather(*(check.run() for check in checks if check.kind == "tracer"))
        await asyncio.gather(*(check.run() for check in checks if check.kind != "tracer"))
        if destination:
            outbox = Outbox(file.memory, Metrics())
            for event in events:
                outbox.add(event)
            delivery = asyncio.create_task(outbox.deliver(destination))
            try:
                await asyncio.wait_for(asyncio.shield(delivery), _ONLY_DELIVERY_SECONDS)
            except TimeoutError:
                raise UserError(
                    f"the events were not taken within {_ONLY_DELIVERY_SECONDS} seconds"
                ) from None
            finally:
                await _save(file, outbox)
                await _abort(delivery)
    return Findings(events, checks)


async def run_forever(plan: Plan, destination: Destination, listen: str) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as resources:
        file, metrics, secrets = MemoryFile(plan.state_dir), PrometheusMetrics(), Secrets(os.environ)
        resources.enter_context(file.opened())
        outbox = Outbox(file.memory, metrics)
        checks = plan.checks(Context(outbox.add, file.memory, secrets, metrics), resources)
        resources.enter_context(metrics.serving(listen))
        log.info("running %d checks; metrics are at http://%s/metrics", len(checks), listen)
        async with asyncio.TaskGroup() as group:
            delivery = group.create_task(outbox.deliver_forever(destination, secrets))
            tasks = [group.create_task(repeat(*each)) for each in zip(checks, delays(checks), strict=True)]
            while not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _SAVE_SECONDS)
                await _save(file, outbox)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(TimeoutError):
                await asyncio.wait_for(outbox.emptied(), _LAST_DELIVERY_SECONDS)
            await _save(file, outbox)
            await _abort(delivery)


def delays(checks: Sequence[Check]) -> list[int]:
    """A few checks start at once, and a fleet is spread over its interval."""
    return [
        position * min(_STAGGER_MS * len(checks), check.every_ms) // len(checks) if check.staggered else 0
        for position, check in enumerate(checks)
    ]


async def repeat(check: Check, delay_ms: int) -> None:
    clock, every = check.context.clock, check.every_ms
    tick = clock() + delay_ms
    while True:
        while (wait_ms := check.next_run(tick) - clock()) > 0:
            await asyncio.sleep(min(wait_ms, _LONGEST_SLEEP_MS) / 1000)
            # In case the clock was set back.
            tick = min(tick, clock() + every)
        began = clock()
        await check.run()
        if began >= tick:
            # Ticks that a slow run covered are dropped, but for the last one.
            tick += every * max(1, (clock() - tick) // every)
        await asyncio.sleep(0)


async def _abort(delivery: asyncio.Task[None]) -> None:
    """Cancelled once, a Kafka producer still waits for a broker to take its records."""
    while delivery.cancel():
        await asyncio.wait([delivery], timeout=1)


async def _save(file: MemoryFile, outbox: Outbox) -> None:
    outbox.remember()
    try:
        await asyncio.to_thread(file.save, file.snapshot())
    except OSError as error:
        # Measuring matters more than remembering.
        log.error("cannot save the probes' state: %s", error)
