"""One shard's RocksDB."""

import fcntl
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from rocksdict import (
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    WriteBatch,
    WriteOptions,
)

from tracker.core import keys
from tracker.model.errors import UserError
from tracker.store.layout import Position, decode_position

_MIB = 1024 * 1024


class StoreError(Exception):
    """The folder is damaged, or cannot be written to."""


@cache
def _block_cache() -> Cache:
    return Cache(32 * _MIB)


def _options() -> Options:
    table = BlockBasedOptions()
    table.set_block_cache(_block_cache())
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(16 * _MIB)
    options.set_max_bytes_for_level_base(64 * _MIB)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(_MIB)
    return options


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other trackers out of a data folder. Otherwise a locked shard would look like a damaged one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise UserError(f"cannot use the data folder {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another tracker is using {folder}: give each its own --data-dir") from None
        yield


class ShardStore:
    def __init__(self, folder: Path, *, durable: bool) -> None:
        """A durable store syncs each write. The others have a changelog to get lost writes back from."""
        self.folder = folder
        self._write = WriteOptions()
        self._write.sync = durable
        self._write.disable_wal = not durable  # type: ignore[method-assign,assignment]  # a wrong stub
        self._open()

    def _open(self) -> None:
        # rocksdict raises nothing more specific than Exception, here and below.
        try:
            self._db = Rdict(str(self.folder), _options())
            self._cursor = self._db.iter()
        except Exception as error:
            raise self._error(error) from None

    @property
    def position(self) -> Position | None:
        value = self.get(keys.POSITION)
        return None if value is None else decode_position(value, str(self.folder))

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise self._error(error) from None
        return value

    def last(self, start: bytes, end: bytes) -> tuple[bytes, bytes] | None:
        cursor = self._cursor
        try:
            cursor.seek_for_prev(end)
            if cursor.valid() and cursor.key() == end:
                cursor.prev()
            if not cursor.valid():
                cursor.status()
                return None
            key = cursor.key()
            return (key, cursor.value()) if key >= start else None
        except Exception as error:
            raise self._error(error) from None

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        try:
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < end:
                yield key, cursor.value()
                cursor.next()
            # A damaged file ends the iteration as the last key does.
            cursor.status()
        except Exception as error:
            raise self._error(error) from None

    def write(self, records: Mapping[bytes, bytes | None]) -> None:
        """All or nothing."""
        batch = WriteBatch(raw_mode=True)
        for key, value in records.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        try:
            self._db.write(batch, self._write)
            # An iterator sees the database as it was when it was made.
            self._cursor = self._db.iter()
        except Exception as error:
            raise self._error(error) from None

    def wipe(self) -> None:
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._open()

    def close(self) -> None:
        # An iterator keeps the database, and its lock, alive.
        self.__dict__.pop("_cursor", None)
        with suppress(Exception):
            self._db.close()
        self.__dict__.pop("_db", None)

    def _error(self, cause: Exception) -> StoreError:
        return StoreError(f"{self.folder}: {cause}")
