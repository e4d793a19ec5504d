"""Reads alerts into the ledger while the couriers deliver from it."""

import asyncio
import logging
import signal
import time
from contextlib import AsyncExitStack, aclosing, closing
from pathlib import Path

from tracker.model.errors import UserError
from tracker.notify.courier import Courier, back_off, now_ms
from tracker.notify.ledger import Ledger
from tracker.notify.metrics import Metrics, serving
from tracker.notify.receivers.alertmanager import Alertmanager
from tracker.notify.receivers.base import Receiver
from tracker.notify.receivers.chat import Chat
from tracker.notify.receivers.webhook import Webhook
from tracker.notify.routes import Routing, Target
from tracker.notify.sources import Source
from tracker.web.client import ApiError

log = logging.getLogger(__name__)

# Our source is our own service: it can bear being asked often, and pages wait for it.
_LONGEST_BACK_OFF_STEP = 4


def receivers_of(routing: Routing, app_id: str) -> dict[str, Receiver]:
    return {target.name: _receiver(target, app_id) for target in routing.targets}


async def run_notifier(
    source: Source,
    routing: Routing,
    receivers: dict[str, Receiver],
    folder: Path,
    listen: tuple[str, int] | None,
) -> None:
    """Deliver until SIGTERM or SIGINT."""
    async with AsyncExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(folder, routing, source.name, now_ms())))
        for name, (count, _) in ledger.backlog().items():
            if name not in receivers:
                log.warning("%d messages are kept for %s, which is no longer a receiver", count, name)
        couriers = [Courier(name, receiver, ledger) for name, receiver in receivers.items()]
        metrics = Metrics(ledger, couriers)
        if listen:
            await stack.enter_async_context(serving(metrics, *listen))
        stop = asyncio.Event()
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        jobs = [stop.wait(), _read(source, ledger, couriers, metrics), *(each.run() for each in couriers)]
        tasks = [asyncio.ensure_future(job) for job in jobs]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in done:
            task.result()


def _receiver(target: Target, app_id: str) -> Receiver:
    try:
        if target.kind == "webhook":
            return Webhook(target, app_id)
        return Alertmanager(target) if target.kind == "alertmanager" else Chat(target)
    except ValueError as error:
        raise UserError(f"{target.origin}: {error}") from None


async def _read(source: Source, ledger: Ledger, couriers: list[Courier], metrics: Metrics) -> None:
    failures, last_problem, ready = 0, None, False
    while True:
        try:
            async with aclosing(source.read(ledger.position)) as batches:
                async for batch in batches:
                    ledger.take(batch, now_ms())
                    for courier in couriers:
                        courier.wake.set()
                    failures, metrics.last_read = 0, time.time()
                    if batch.caught_up and (last_problem or not ready):
                        names = ", ".join(courier.name for courier in couriers)
                        log.info(
                            "up to date, with %d open alerts; delivering to %s", ledger.open_count(), names
                        )
                        last_problem, ready = None, True
        except UserError as error:
            # A wrong token or address is for whoever starts us to fix. Later, the queues must go on.
            if not ready and isinstance(error, ApiError) and error.status in (400, 401, 403, 404):
                raise
            if str(error) != last_problem:
                log.warning("cannot read alerts, and will keep trying: %s", error)
            failures, last_problem = failures + 1, str(error)
            await asyncio.sleep(back_off(min(failures, _LONGEST_BACK_OFF_STEP)))
