"""Keeps the contracts current: reloads them when their files change, and on SIGHUP."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tracker.formats.contracts import contract_files, load_contracts
from tracker.model.errors import UserError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class WatchedContracts:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._loaded = self._fingerprint()
        self.current = load_contracts(paths)
        # Why the files as they are now could not be loaded.
        self.error: str | None = None
        self._report()

    async def watch(self) -> None:
        asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, asked.set)
        previous = self._loaded
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(asked.wait(), _POLL_SECONDS)
            seen = await asyncio.to_thread(self._fingerprint)
            # Twice the same, so that a file that is still being written is not taken for the new contracts.
            if asked.is_set() or (seen != self._loaded and seen == previous):
                asked.clear()
                self._loaded = seen
                await self._reload()
            previous = seen

    async def _reload(self) -> None:
        try:
            self.current, self.error = await asyncio.to_thread(load_contracts, self._paths), None
        except (UserError, OSError) as error:
            self.error = str(error)
            log.error("keeping the last good contracts: %s", error)
        else:
            self._report()

    def _report(self) -> None:
        log.info("loaded %d contracts", len(self.current.contracts))
        for note in self.current.notes:
            log.warning("%s", note)

    def _fingerprint(self) -> object:
        try:
            stats = [(path, path.stat()) for path in contract_files(self._paths)]
        except (UserError, OSError) as error:
            return str(error)
        return [(path, stat.st_ino, stat.st_mtime_ns, stat.st_size) for path, stat in stats]
