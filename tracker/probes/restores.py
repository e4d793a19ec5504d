"""Restore tests: a command whose exit status says whether the backup can be restored."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress

from tracker.model.events import Observation
from tracker.model.probes import RestoreTest
from tracker.probes.checks import Check, Context
from tracker.probes.secrets import CheckFailed

_KEPT_OUTPUT_BYTES = 8192
_CLEAN_UP_SECONDS = 5
_LAST_WORDS_SECONDS = 0.2


class _Child(asyncio.SubprocessProtocol):
    """Not `Process.wait`, which also waits for a server that the command left holding its output."""

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.silent = asyncio.Event()
        self.output = b""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output = (self.output + data)[-_KEPT_OUTPUT_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.silent.set()

    def process_exited(self) -> None:
        self.exited.set()


class RestoreCheck(Check):
    kind = "restore"

    def __init__(self, pipeline: str, test: RestoreTest, context: Context) -> None:
        super().__init__(pipeline, test.every_ms, test.timeout_ms, context)
        self._command = test.command
        inherited = context.secrets.environment.items()
        # Our own options include the tracker's token and the broker's password.
        self._environment = {name: value for name, value in inherited if not name.startswith("FRESHNESS_")}
        self._environment |= test.env

    def next_run(self, tick_ms: int) -> int:
        """A restart keeps the rhythm, and repeats a test that it cut short."""
        began = self.context.memory.restores.get(self.name)
        return tick_ms if began is None else min(began, self.context.clock()) + self.every_ms

    async def run(self) -> None:
        began = self.context.clock()
        with self.attempt() as outcome:
            await self._execute()
        self.context.memory.restores[self.name] = began
        self.context.emit(Observation(self.name, self.context.clock(), check="restore", error=outcome.error))
        self.conclude(outcome.error)

    async def _execute(self) -> None:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            _Child,
            *self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )
        try:
            await asyncio.wait_for(child.exited.wait(), self.timeout_ms / 1000)
            with suppress(TimeoutError):
                await asyncio.wait_for(child.silent.wait(), _LAST_WORDS_SECONDS)
        finally:
            await _end_group(transport.get_pid(), child)
            transport.close()
        if status := transport.get_returncode():
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            lines = self.context.secrets.scrub(child.output.decode(errors="replace")).strip().splitlines()
            raise CheckFailed(": ".join([f"the command {how}", *lines[-1:]]))


async def _end_group(group: int, child: _Child) -> None:
    try:
        if not child.exited.is_set():
            with suppress(OSError, TimeoutError):
                os.killpg(group, signal.SIGTERM)
                await asyncio.wait_for(child.exited.wait(), _CLEAN_UP_SECONDS)
    finally:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    await child.exited.wait()
