"""What every receiver does, and the two ways in which it fails."""

from abc import ABC, abstractmethod

from tracker.notify.ledger import Message


class Unavailable(Exception):
    """The receiver takes nothing at the moment, so the whole queue waits."""


class Refused(Exception):
    """The receiver turned these messages down, and may well take others."""


class Receiver(ABC):
    batch_size = 1
    # Whether it forgets an open alert unless it is told again and again.
    needs_reminders = False

    @abstractmethod
    async def send(self, messages: list[Message]) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...
