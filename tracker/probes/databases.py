"""Blocking SQL drivers, run on threads so that a slow query holds up no other."""

import asyncio
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from datetime import date, datetime
from typing import Any, TypeVar
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from tracker.model.errors import UserError
from tracker.probes.secrets import CheckFailed

Result = TypeVar("Result")

# Quick queries share a few connections. One that takes longer gives up its turn and carries on beside them.
_TURNS = 4
_TURN_SECONDS = 0.25
# A query waits for a connection for this many timeouts.
_PATIENCE = 3
_RETRY_SECONDS = 0.1
_SERVER_MARGIN_MS = 100
_FILE_DATABASES = ("sqlite", "duckdb")
_EXTRAS = {"postgresql": "postgres", "duckdb": "duckdb"}


class Crowded(CheckFailed):
    """The query never ran, which says nothing about its table."""


class Session:
    """One transaction, on one thread."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.dialect = connection.dialect.name

    def first(self, query: sa.Executable) -> Any:
        """The first column of the first row, or None."""
        return self.connection.execute(query).scalar()

    def _execute(self, sql: str, zone: str, values: Mapping[str, object]) -> sa.CursorResult[Any]:
        """Run the user's own SQL. `zone` decides how bound times compare with columns that have none."""
        if self.dialect == "postgresql":
            self.connection.execute(sa.select(sa.func.set_config("TimeZone", zone, True)))
        elif self.dialect == "duckdb":
            self.connection.execute(sa.text("SET TimeZone = :zone"), {"zone": zone})
        elif self.dialect == "sqlite":
            values = {name: _sqlite_value(value) for name, value in values.items()}
        return self.connection.execute(sa.text(sql), values)

    def change(self, statement: str, values: Mapping[str, object]) -> bool:
        """False if the statement is known to have changed no row."""
        result = self._execute(statement, "UTC", values)
        if self.dialect == "duckdb" and result.returns_rows:
            # DuckDB gives the count as a result row.
            return bool(result.scalar())
        return result.rowcount != 0

    def ask(self, query: str, zone: str, values: Mapping[str, object]) -> Any:
        """The one value that the user's query gives, or None. As a subquery it can only read."""
        rows = self._execute(f"SELECT * FROM ({query}\n) answer", zone, values).fetchmany(2)
        if len(rows) > 1 or (rows and len(rows[0]) != 1):
            raise CheckFailed("the query must give one row with one column")
        return rows[0][0] if rows else None


def _sqlite_value(value: object) -> object:
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    return str(value) if isinstance(value, date) else value


class _Call:
    """Lets the event loop break off a query that a thread is waiting for."""

    def __init__(self) -> None:
        self.abandoned = False
        self._lock = threading.Lock()
        self._driver: Any = None

    def attach(self, driver: Any) -> None:
        with self._lock:
            self._driver = driver
            if driver is not None and self.abandoned:
                raise TimeoutError

    def abandon(self) -> None:
        with self._lock, suppress(Exception):
            self.abandoned = True
            if hasattr(self._driver, "interrupt"):
                self._driver.interrupt()
            elif hasattr(self._driver, "fileno"):
                # A cancel request would need a server that still answers.
                with socket.socket(fileno=os.dup(self._driver.fileno())) as line:
                    line.shutdown(socket.SHUT_RDWR)


class Database:
    def __init__(self, url: str, *, timeout_ms: int, max_connections: int, writable: bool = False) -> None:
        self._writable = writable
        self._engine = _create_engine(url, timeout_ms, writable)
        self.is_file = self._engine.dialect.name in _FILE_DATABASES
        self.quote = self._engine.dialect.identifier_preparer.quote
        self._turns = asyncio.Semaphore(_TURNS)
        self._threads = asyncio.Semaphore(max_connections)
        # Callers whose last query timed out share half of the connections, and leave the rest to the others.
        self._timed_out: set[object] = set()
        self._suspects = asyncio.Semaphore(max(1, max_connections // 2))
        self._users = 0
        self._running: set[asyncio.Future[Any]] = set()

    async def run(self, work: Callable[[Session], Result], timeout_ms: int, caller: object) -> Result:
        """The timeout starts with the query, so a long line of quick ones fails none of them."""
        call, loop, seconds = _Call(), asyncio.get_running_loop(), timeout_ms / 1000
        suspect = caller in self._timed_out
        self._timed_out.discard(caller)
        self._users += 1
        result = None
        try:
            async with (
                asyncio.timeout(_PATIENCE * seconds if suspect else None) as limit,
                self._suspects if suspect else nullcontext(),
            ):
                async with self._turns:
                    if not self._threads.locked():
                        result = await self._start(work, call, timeout_ms)
                        limit.reschedule(loop.time() + seconds)
                        await asyncio.wait([result], timeout=_TURN_SECONDS)
                if result is None:
                    limit.reschedule(loop.time() + _PATIENCE * seconds)
                    result = await self._start(work, call, timeout_ms)
                    limit.reschedule(loop.time() + seconds)
                return await asyncio.shield(result)
        except TimeoutError:
            if result is None:
                raise Crowded("slow queries hold all connections: raise --max-connections") from None
            self._timed_out.add(caller)
            raise
        finally:
            call.abandon()
            self._leave()

    async def _start(
        self, work: Callable[[Session], Result], call: _Call, timeout_ms: int
    ) -> asyncio.Future[Result]:
        outcome: Future[Result] = Future()

        def on_thread() -> None:
            try:
                outcome.set_result(self._transact(work, call, timeout_ms))
            except Exception as error:
                outcome.set_exception(error)

        await self._threads.acquire()
        self._users += 1
        result = asyncio.wrap_future(outcome)
        self._running.add(result)
        result.add_done_callback(self._finish)
        # Not an executor: its threads are joined at exit, and some drivers cannot be interrupted.
        threading.Thread(target=on_thread, daemon=True).start()
        return result

    def _finish(self, result: asyncio.Future[Any]) -> None:
        # Marks the error of an abandoned query as seen, or asyncio would log it unscrubbed.
        result.exception()
        self._running.discard(result)
        self._threads.release()
        self._leave()

    def _leave(self) -> None:
        self._users -= 1
        if self.is_file and not self._users:
            # An open DuckDB file locks its writer out, and a replaced file would go unnoticed.
            self._engine.dispose()

    def _transact(self, work: Callable[[Session], Result], call: _Call, timeout_ms: int) -> Result:
        with self._connect(call, timeout_ms) as connection:
            try:
                call.attach(connection.connection.dbapi_connection)
                if connection.dialect.name == "postgresql":
                    # A server that waits for a lock does not notice that its client has gone.
                    limit = sa.func.set_config("statement_timeout", str(timeout_ms + _SERVER_MARGIN_MS), True)
                    connection.execute(sa.select(limit))
                result = work(Session(connection))
                if self._writable:
                    connection.commit()
                return result
            finally:
                call.attach(None)
                if call.abandoned:
                    connection.invalidate()

    def _connect(self, call: _Call, timeout_ms: int) -> sa.Connection:
        give_up = time.monotonic() + timeout_ms / 1000 - 3 * _RETRY_SECONDS
        while True:
            try:
                return self._engine.connect()
            except DBAPIError as error:
                # DuckDB admits no reader while a writer has the file open, and does not wait by itself.
                busy = any(sign in str(error) for sign in ("Could not set lock", "different configuration"))
                if not busy or call.abandoned or time.monotonic() > give_up:
                    raise
            time.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=1)
        self._engine.dispose()


def _create_engine(text: str, timeout_ms: int, writable: bool) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        raise UserError("the database URL must look like postgresql://USER@HOST/DATABASE") from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    backend = url.get_backend_name()
    if backend in _FILE_DATABASES and url.database in (None, "", ":memory:"):
        raise UserError(f"the database URL must name a file, as in {backend}:///data/warehouse.db")
    arguments: dict[str, Any] = {}
    options: dict[str, Any] = {}
    if backend == "postgresql":
        arguments["connect_timeout"] = timeout_ms // 1000 + 1
        options["postgresql_readonly"] = not writable
        if url.get_driver_name() == "psycopg":
            # Prepared statements break behind poolers, and when a table is rebuilt with other types.
            arguments["prepare_threshold"] = None
    elif backend == "duckdb":
        arguments["read_only"] = not writable
    elif backend == "sqlite":
        path = url.database if "uri" in url.query else f"file:{quote(url.database or '')}"
        url = url.set(database=path).update_query_dict({"uri": "true", "mode": "rw" if writable else "ro"})
        arguments["timeout"] = timeout_ms / 1000
    try:
        return sa.create_engine(
            url,
            connect_args=arguments,
            execution_options=options,
            poolclass=sa.QueuePool,
            pool_size=_TURNS,
            max_overflow=-1,
            # Firewalls drop idle connections in silence.
            pool_recycle=300,
            pool_pre_ping=backend not in _FILE_DATABASES,
        )
    except (ImportError, NoSuchModuleError):
        needed = f"freshness-tracker[{_EXTRAS[backend]}]" if backend in _EXTRAS else "its SQLAlchemy dialect"
        raise UserError(f"no driver for {url.drivername}: install {needed}") from None
