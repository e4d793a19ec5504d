"""What a probe must know after a restart. It is one file, so the parts always agree with each other."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from tracker.model.errors import UserError
from tracker.model.events import Landing, Observation


class Figures(Struct, frozen=True, array_like=True):
    rows: int
    shards: int | None = None
    # The sum to reconcile, as exact text.
    total: str | None = None
    inexact: bool = False


class PartitionSeen(Struct, array_like=True):
    # Due before the probe's time, with nothing to say when it landed.
    history: bool
    # Up to when its state is known.
    checked_ms: int = 0
    tried_ms: int = 0
    # None until it has landed.
    figures: Figures | None = None
    reconciled: bool | None = None


class TableSeen(Struct):
    watched_since_ms: int
    # When the probe last had no partition left that it had never tried.
    looked_ms: int = 0
    partitions: dict[int, PartitionSeen] = {}


class Writes(Struct):
    """A tracer's successful writes: the last one, and the two on either side of each recent gap."""

    last_ms: int = 0
    gaps: list[tuple[int, int]] = []


class Memory(Struct):
    tables: dict[str, TableSeen] = {}
    tracers: dict[str, Writes] = {}
    # When each pipeline's last finished restore test began.
    restores: dict[str, int] = {}
    # Events that no later look would repeat.
    unsent_landings: list[Landing] = []
    unsent_restores: list[Observation] = []


class MemoryFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "probes.json"
        self._saved = b""
        self.memory = Memory()

    @contextmanager
    def opened(self) -> Iterator[None]:
        folder = self._path.parent
        with ExitStack() as stack:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((folder / "lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._path.exists():
                    self.memory = msgspec.json.decode(self._path.read_bytes(), type=Memory)
            except BlockingIOError:
                raise UserError(f"another probe uses {folder}: give each its own --state-dir") from None
            except OSError as error:
                raise UserError(f"cannot keep the probes' state in {folder}: {error}") from None
            except msgspec.DecodeError as error:
                raise UserError(f"{self._path} is damaged ({error}): delete it to start afresh") from None
            yield

    def snapshot(self) -> bytes:
        return msgspec.json.encode(self.memory)

    def save(self, snapshot: bytes) -> None:
        if snapshot == self._saved:
            return
        draft = self._path.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(snapshot)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        self._saved = snapshot
