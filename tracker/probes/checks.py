"""What all checks share: a schedule, and a way to report."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from tracker.model.events import Landing, Observation
from tracker.model.times import format_duration
from tracker.probes.memory import Memory
from tracker.probes.metrics import Metrics
from tracker.probes.secrets import Secrets

log = logging.getLogger(__name__)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class Context:
    emit: Callable[[Observation | Landing], None]
    memory: Memory
    secrets: Secrets
    metrics: Metrics = field(default_factory=Metrics)
    clock: Callable[[], int] = now_ms


@dataclass
class Outcome:
    error: str | None = None
    cause: Exception | None = None


class Check(ABC):
    kind: ClassVar[str]
    # Whether the first run may wait its turn, so that a fleet's checks do not all run in the same second.
    staggered = True

    def __init__(self, name: str, every_ms: int, timeout_ms: int, context: Context) -> None:
        self.name = name
        self.every_ms = every_ms
        self.timeout_ms = timeout_ms
        self.context = context
        self.error: str | None = None

    @abstractmethod
    async def run(self) -> None:
        """Look once and emit what was seen. A failure is a result, and is never raised."""

    def next_run(self, tick_ms: int) -> int:
        """When to run next, given the next regular tick."""
        return tick_ms

    @contextmanager
    def attempt(self) -> Iterator[Outcome]:
        """Turns whatever a driver raises into a text that is fit for an alert."""
        outcome = Outcome()
        try:
            yield outcome
        except TimeoutError:
            outcome.error = f"timed out after {format_duration(self.timeout_ms)}"
        except Exception as error:
            outcome.error, outcome.cause = self.context.secrets.describe(error), error

    def conclude(self, error: str | None) -> None:
        if error and not self.error:
            log.warning("the %s check of %s fails: %s", self.kind, self.name, error)
        elif self.error and not error:
            log.info("the %s check of %s works again", self.kind, self.name)
        self.error = error
        self.context.metrics.count_check(self.name, self.kind, failed=error is not None)
