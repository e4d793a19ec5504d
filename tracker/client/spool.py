"""Reports that the tracker has not acknowledged yet.

Each is a file of its own, put in place by a rename, so any number of processes share a folder without
locks. Two of them may send the same report, which the tracker counts once.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_BATCH = 400
log = logging.getLogger("tracker.client")


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unwritten: dict[str, bytes] = {}

    def add(self, report: bytes) -> None:
        name = f"{time.time_ns():020}-{os.urandom(6).hex()}.report"
        draft = self._folder / f"{name}.draft"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(report)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(self._folder / name)
        except OSError as error:
            log.warning(
                "cannot write the spool, so an unsent report lasts only as long as this process: %s", error
            )
            self._unwritten[name] = report

    def batches(self) -> Iterator[dict[str, bytes]]:
        """Reports by name, oldest first."""
        names = list(self._unwritten)
        with suppress(OSError):
            names += [name for name in os.listdir(self._folder) if name.endswith(".report")]
        names.sort()
        for start in range(0, len(names), _BATCH):
            batch = {}
            for name in names[start : start + _BATCH]:
                # Another process may have sent it meanwhile.
                with suppress(OSError):
                    batch[name] = self._unwritten.get(name) or (self._folder / name).read_bytes()
            if batch:
                yield batch

    def remove(self, name: str) -> None:
        self._unwritten.pop(name, None)
        with suppress(OSError):
            (self._folder / name).unlink()
