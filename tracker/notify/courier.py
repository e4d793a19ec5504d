"""Works off one target's queue. Each target has a courier of its own, so none waits for another."""

import asyncio
import logging
import random
import time
from collections import deque
from contextlib import suppress

from tracker.notify.ledger import Ledger, Message
from tracker.notify.receivers.base import Receiver, Refused, Unavailable

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 30
REMIND_SECONDS = 60
# Long enough to have read the resolutions that came while we were down.
FIRST_REMINDER_SECONDS = 5
REPEAT_RESOLUTIONS_SECONDS = 15 * 60


def now_ms() -> int:
    return int(time.time() * 1000)


def back_off(failures: int) -> float:
    """Seconds to wait after so many failures in a row."""
    doubled = FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 20)
    return min(doubled, LONGEST_RETRY_SECONDS) * random.uniform(0.75, 1)


class Courier:
    def __init__(self, name: str, receiver: Receiver, ledger: Ledger) -> None:
        self.name = name
        self.wake = asyncio.Event()
        self.deliveries = 0
        self.failures = 0
        self._receiver = receiver
        self._ledger = ledger
        self._remind_at = time.monotonic() + FIRST_REMINDER_SECONDS
        self._resolutions: deque[tuple[float, Message]] = deque()

    async def run(self) -> None:
        failures_in_a_row = 0
        try:
            while True:
                try:
                    await self._step()
                    failures_in_a_row = 0
                except Unavailable as error:
                    self.failures += 1
                    failures_in_a_row += 1
                    pause = back_off(failures_in_a_row)
                    log.warning("cannot deliver to %s: %s; next try in %.1f s", self.name, error, pause)
                    await asyncio.sleep(pause)
        finally:
            await self._receiver.close()

    async def _step(self) -> None:
        self.wake.clear()
        if self._receiver.needs_reminders and time.monotonic() >= self._remind_at:
            await self._remind()
        if messages := self._ledger.due(self.name, self._receiver.batch_size, now_ms()):
            # After a refusal they go one by one, so that the bad one takes no good one down with it.
            await self._deliver(messages[:1] if any(each.refusals for each in messages) else messages)
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_RETRY_SECONDS):
                    await self.wake.wait()

    async def _deliver(self, messages: list[Message]) -> None:
        try:
            await self._receiver.send(messages)
        except Refused as error:
            self.failures += 1
            first = messages[0]
            log.warning(
                "%s refused the alert about %r: %s; it is kept", self.name, first.alert.pipeline, error
            )
            self._ledger.put_aside(messages, now_ms() + int(1000 * back_off(first.refusals + 1)))
            # Spares a receiver that refuses everything.
            await asyncio.sleep(FIRST_RETRY_SECONDS / 5)
            return
        self._ledger.delivered(messages)
        self.deliveries += len(messages)
        for message in messages:
            alert = message.alert
            log.info("told %s: %s of %r is %s", self.name, alert.type, alert.pipeline, alert.state)
            if self._receiver.needs_reminders and alert.state == "resolved":
                self._resolutions.append((time.monotonic() + REPEAT_RESOLUTIONS_SECONDS, message))

    async def _remind(self) -> None:
        """Alertmanager keeps alerts in memory only, so this also restores them after its restart."""
        while self._resolutions and self._resolutions[0][0] < time.monotonic():
            self._resolutions.popleft()
        still_open = self._ledger.open_at(self.name)
        firing = {(each.opening.episode, each.opening.severity) for each in still_open}
        ended = [m for _, m in self._resolutions if (m.opening.episode, m.opening.severity) not in firing]
        messages, size = still_open + ended, self._receiver.batch_size
        for start in range(0, len(messages), size):
            try:
                await self._receiver.send(messages[start : start + size])
            except Refused as error:
                self.failures += 1
                log.warning("%s refused a reminder: %s", self.name, error)
        self._remind_at = time.monotonic() + REMIND_SECONDS
