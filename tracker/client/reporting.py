"""The client's public face."""

import json
import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from tracker.client.spool import Spool, log
from tracker.model.limits import MAX_EVENT_BYTES

# A datetime, a date, ISO 8601 text, or epoch milliseconds.
Time = date | str | int


class RunReport:
    """What the job fills in. Whatever it leaves at None is unknown."""

    # A misspelt attribute fails at once, instead of leaving the watermark unreported.
    __slots__ = ("backfill", "max_event_time", "rows_written")

    def __init__(self, backfill: bool) -> None:
        self.rows_written: int | None = None
        self.max_event_time: Time | None = None
        self.backfill = backfill


class Client:
    """Each report is written to the spool first, and then sent together with any that are still waiting.

    `url`, `token` and `spool` default to FRESHNESS_URL, FRESHNESS_TOKEN and FRESHNESS_SPOOL.
    No call waits for the tracker longer than `timeout` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        timeout: float = 5.0,
    ) -> None:
        self._url = (url or os.environ.get("FRESHNESS_URL") or "http://127.0.0.1:6066").rstrip("/")
        self._token = token or os.environ.get("FRESHNESS_TOKEN")
        self._timeout = timeout
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        root = spool or os.environ.get("FRESHNESS_SPOOL") or Path(state, "freshness-tracker", "spool")
        # A folder for each tracker, so that what was meant for staging never reaches production.
        self._spool = Spool(Path(root, f"{zlib.crc32(os.fsencode(self._url)):08x}").absolute())

    @contextmanager
    def run(self, pipeline: str, run_id: str | None = None, *, backfill: bool = False) -> Iterator[RunReport]:
        """Reports a success when the block ends, or a failure when it raises. The exception goes on."""
        report = RunReport(backfill)
        succeeded = False
        try:
            yield report
            succeeded = True
        except SystemExit as end:
            succeeded = end.code in (0, None)
            raise
        finally:
            self._report(
                pipeline=pipeline,
                run_id=run_id or os.urandom(16).hex(),
                completed_ms=_now_ms(),
                status="success" if succeeded else "failed",
                max_event_time=report.max_event_time,
                rows_written=report.rows_written,
                backfill=report.backfill or None,
            )

    def landing(
        self,
        pipeline: str,
        partition: Time,
        *,
        row_count: int | None = None,
        reconciled: bool | None = None,
        shard_count: int | None = None,
        max_event_time: Time | None = None,
        backfill: bool = False,
    ) -> None:
        """Reports that a partition landed just now. `partition` is its start, or a `date` for a whole day."""
        is_day = isinstance(partition, date) and not isinstance(partition, datetime)
        self._report(
            pipeline=pipeline,
            **{"partition_date" if is_day else "partition_start": partition},
            landed_ms=_now_ms(),
            row_count=row_count,
            reconciled=reconciled,
            shard_count=shard_count,
            max_event_time=max_event_time,
            backfill=backfill or None,
        )

    def flush(self) -> bool:
        """Send the reports that are waiting. True when none is left."""
        done = threading.Event()
        # A socket's timeout bounds neither a name look-up nor a server that trickles its answer.
        sender = threading.Thread(target=self._send, args=(done,), daemon=True)
        try:
            sender.start()
        except RuntimeError:
            # No thread starts while the interpreter shuts down, as in an atexit handler.
            self._send(done)
        else:
            sender.join(self._timeout)
        if sender.is_alive():
            log.warning("the tracker is slow to answer; reports are kept until it acknowledges them")
        return done.is_set()

    def _report(self, **fields: Any) -> None:
        try:
            self._spool.add(_encode(fields))
        except Exception as error:
            log.error("cannot report on %.100r: %s", fields["pipeline"], error)
        self.flush()

    def _send(self, done: threading.Event) -> None:
        try:
            # Importing urllib takes longer than all the rest of this package.
            from tracker.client.transport import post

            for batch in self._spool.batches():
                for _, reason in post(
                    f"{self._url}/events", self._token, b"\n".join(batch.values()), self._timeout
                ):
                    log.error("the tracker refused a report: %s", reason)
                for name in batch:
                    self._spool.remove(name)
            done.set()
        except Exception as error:
            log.warning("the report is kept, and will be sent with the next one: %s", error)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _encode(fields: dict[str, Any]) -> bytes:
    record = {}
    for name, given in fields.items():
        value = _plain(given)
        if value is not None:
            is_epoch = name in ("max_event_time", "partition_start") and not isinstance(value, str)
            record[f"{name}_ms" if is_epoch else name] = value
    encoded = json.dumps(record).encode()
    if len(encoded) > MAX_EVENT_BYTES:
        raise ValueError(f"the report has {len(encoded)} bytes; the limit is {MAX_EVENT_BYTES}")
    return encoded


def _plain(value: Any) -> Any:
    """Jobs hand over whatever NumPy, pandas or a database driver gave them."""
    # The maximum of an empty column is NaN, NaT or NA.
    if value is None or (not isinstance(value, str) and str(value) in ("nan", "NaN", "NaT", "<NA>")):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if type(value).__name__ == "datetime64":
        return str(value)
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | int | float) else str(value)
