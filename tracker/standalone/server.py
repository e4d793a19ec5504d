"""The live tracker without a broker: events by HTTP, one shard, and alerts as JSON Lines on stdout."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path

from tracker.live.contracts import WatchedContracts
from tracker.live.session import AlertsKept, Kind, Session, encode_json, wall_ms
from tracker.live.shell import Readiness, Shell, UnavailableError
from tracker.model.errors import UserError
from tracker.model.refusals import Refusal
from tracker.model.times import SECOND
from tracker.store import alert_log
from tracker.store.layout import PRINTED_ALERTS
from tracker.store.shard import ShardStore, StoreError, exclusive

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.02
_IDLE_CHECKPOINT_MS = 5 * SECOND
_REJECTED_FILE_BYTES = 64 * 1024 * 1024
_ALL_ALERTS = AlertsKept(per_checkpoint=sys.maxsize, blocks=sys.maxsize)

Submission = tuple[Kind, Sequence[bytes], str, int, "asyncio.Future[list[tuple[int, str]]]"]


def print_alerts(alerts: Sequence[bytes]) -> None:
    sys.stdout.buffer.write(b"".join(alert + b"\n" for alert in alerts))
    sys.stdout.buffer.flush()


class Standalone(Shell):
    keeps_all_alerts = True

    def __init__(
        self,
        contracts: WatchedContracts,
        data_dir: Path,
        retention_ms: int,
        show: Callable[[Sequence[bytes]], None] = print_alerts,
    ) -> None:
        super().__init__(contracts, retention_ms)
        self._folder = data_dir / "standalone"
        self._show = show
        self._waiting: list[Submission] = []
        self._work = asyncio.Event()
        self._stopping = False
        self._printed = 0

    async def submit(self, kind: Kind, values: Sequence[bytes], origin: str) -> list[tuple[int, str]]:
        if self.session is None or self._stopping:
            raise UnavailableError("the tracker is not running")
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((kind, values, origin, wall_ms(), done))
        self._work.set()
        refused: list[tuple[int, str]] = await done
        return refused

    def stop(self) -> None:
        self._stopping = True
        self._work.set()

    def readiness(self) -> Readiness:
        ready = self.session is not None
        return Readiness(ready, "ready" if ready else "loading state", uncommitted_records=0, shards=[0])

    async def run(self) -> None:
        with exclusive(self._folder):
            try:
                store = ShardStore(self._folder / "shard-0", durable=True)
                try:
                    await self._serve(self._open(store))
                finally:
                    self.session = None
                    store.close()
            except (StoreError, OSError) as error:
                # Memory is now ahead of the disk, and only a new start makes the two agree.
                raise UserError(f"stopping, since the data folder or stdout failed: {error}") from None

    def _open(self, store: ShardStore) -> Session:
        session = self.session = Session(
            self.contracts.current, {0: store}, 1, self.retention_ms, self.counters, first_clock_ms=wall_ms()
        )
        position = session.positions[0]
        self.note_outage(position.written_ms or wall_ms())
        self._printed = int(store.get(PRINTED_ALERTS) or position.first_alerts)
        return session

    async def _serve(self, session: Session) -> None:
        while True:
            # Requests that came in while the last write was syncing share the next one.
            batch, self._waiting, last = self._waiting, [], self._stopping
            self._work.clear()
            try:
                answers = self._step(session, batch, last)
            except BaseException:
                for *_, done in (*batch, *self._waiting):
                    if not done.done():
                        done.set_exception(UnavailableError("the events could not be stored"))
                raise
            for (*_, done), refused in zip(batch, answers, strict=True):
                if not done.done():
                    done.set_result(refused)
            if last:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._work.wait()

    def _step(self, session: Session, batch: list[Submission], last: bool) -> list[list[tuple[int, str]]]:
        now = self.set_time(session)
        reloaded = session.follow(self.contracts.current)
        # A renamed pipeline's history reaches its new name in the write that erases the old one.
        session.engine.apply(session.engine.take_commands(), repeat(session.engine.clock.now))
        answers = [self._apply(session, *submission[:4]) for submission in batch]
        session.engine.advance(now)
        self.caught_up(session)
        idle_for = now - self.counters.last_checkpoint_ms
        if batch or last or reloaded or session.has_news or idle_for > _IDLE_CHECKPOINT_MS:
            self._checkpoint(session)
        return answers

    def _apply(
        self, session: Session, kind: Kind, values: Sequence[bytes], origin: str, arrival_ms: int
    ) -> list[tuple[int, str]]:
        inputs, sources, refused = session.read(kind, values)
        if by_the_core := session.engine.apply(inputs, repeat(arrival_ms)):
            positions = dict(zip(map(id, inputs), sources or range(len(inputs)), strict=True))
            refused = sorted(dict([*refused, *((positions[id(e)], why) for e, why in by_the_core)]).items())
        for position, reason in refused:
            session.refuse(0, Refusal.of(values[position], reason, origin, arrival_ms))
        self.counters.events += len(inputs) - len(by_the_core)
        return refused

    def _checkpoint(self, session: Session) -> None:
        commits = session.prepare(_ALL_ALERTS)
        commit, store, position = commits[0], session.stores[0], session.positions[0]
        if commit.refusals:
            self._keep_refusals(commit.refusals)
        session.store(commits)
        if self._printed < position.next_alerts:
            # From the store, and marked afterwards: a crash may repeat a line, and cannot lose one.
            for _, alerts in alert_log.read(store, range(self._printed, position.next_alerts)):
                self._show(alerts)
            self._printed = position.next_alerts
            store.write({PRINTED_ALERTS: b"%d" % self._printed})

    def _keep_refusals(self, refusals: list[Refusal]) -> None:
        path = self._folder / "rejected.jsonl"
        log.warning("refused %d events (%s); see %s", len(refusals), refusals[0].reason, path)
        with path.open("ab") as file:
            file.writelines(encode_json(refusal) + b"\n" for refusal in refusals)
            file.flush()
            os.fsync(file.fileno())
            if file.tell() > _REJECTED_FILE_BYTES:
                path.replace(path.with_suffix(".old.jsonl"))
