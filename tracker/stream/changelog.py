"""Brings shards' folders up to date from the changelog: once for a takeover, and always for a standby."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

from aiokafka.errors import KafkaError

from tracker.core import keys
from tracker.core.timeline import Records
from tracker.live.session import wall_ms
from tracker.model.times import DAY
from tracker.store.layout import CHANGELOG_OFFSET, decode_position
from tracker.store.shard import ShardStore, StoreError
from tracker.stream.reader import EARLIEST, LATEST, Cursor, Reader, skip_to_start
from tracker.stream.topics import TOMBSTONE_RETENTION_MS

log = logging.getLogger(__name__)

_STANDBY_WAIT_MS = 500


def open_store(folder: Path) -> ShardStore:
    """The changelog has everything, so a folder that cannot be trusted is simply started again."""
    store = None
    try:
        store = ShardStore(folder, durable=False)
        position = store.position
    except StoreError as error:
        log.warning("rebuilding a damaged folder from the changelog: %s", error)
        if store:
            store.close()
        shutil.rmtree(folder, ignore_errors=True)
        return ShardStore(folder, durable=False)
    if position is None or position.written_ms < wall_ms() - TOMBSTONE_RETENTION_MS + DAY:
        store.wipe()
    return store


class Follower:
    """Reading resumes at the last position record applied, so that one is always seen again.

    If it belongs to another shard's history, or is not there, the folder is from another changelog.
    """

    def __init__(self, topic: str, shard: int, store: ShardStore) -> None:
        self._store = store
        position = store.position
        self._unconfirmed = position.identity if position else None
        self.cursor = Cursor(topic, shard, int(store.get(CHANGELOG_OFFSET) or 0))

    def out_of_range(self, first: int) -> None:
        if self.cursor.position:
            self._start_again()
        self.cursor.position = first

    def apply(self) -> None:
        cursor = self.cursor
        records: Records = {}
        fetched, cursor.records = cursor.records, []
        for record in fetched:
            records[record.key] = record.value
            if record.key == keys.POSITION:
                position = decode_position(record.value, f"topic {cursor.topic}")
                if self._unconfirmed not in (None, position.identity):
                    self._start_again()
                    return
                self._unconfirmed = None
                records[CHANGELOG_OFFSET] = b"%d" % record.offset
        if records:
            self._store.write(records)
        if self._unconfirmed and cursor.end is not None and cursor.position >= cursor.end:
            self._start_again()

    def _start_again(self) -> None:
        log.warning("%s does not match the changelog: rebuilding it", self._store.folder)
        self._store.wipe()
        self._unconfirmed, self.cursor.position, self.cursor.end = None, 0, None


async def follow(reader: Reader, topic: str, stores: Mapping[int, ShardStore], *, forever: bool) -> None:
    """Unless `forever`, to the end as it is now. A takeover has fenced the last writer, so that is final."""
    followers = {shard: Follower(topic, shard, store) for shard, store in stores.items()}
    ends = await reader.offsets([(topic, shard) for shard in stores], LATEST)

    def out_of_range(cursor: Cursor, first: int, _: int) -> None:
        followers[cursor.partition].out_of_range(first)

    def is_behind(cursor: Cursor) -> bool:
        return forever or cursor.end is None or cursor.position < ends[topic, cursor.partition]

    while behind := [each for each in followers.values() if is_behind(each.cursor)]:
        await reader.fetch(
            [each.cursor for each in behind], _STANDBY_WAIT_MS if forever else 10, out_of_range
        )
        for each in behind:
            each.apply()
            if not forever:
                _check_progress(each.cursor, ends[topic, each.cursor.partition])


def _check_progress(cursor: Cursor, end: int) -> None:
    """A takeover that cannot go on has to say why."""
    where = f"{cursor.topic}/{cursor.partition}"
    if cursor.error:
        raise KafkaError(f"cannot read {where}: {cursor.error}")
    if not cursor.has_more and cursor.position < end:
        raise KafkaError(f"another producer's transaction is open on {where} at offset {cursor.stable_end}")


async def stored_shard_count(reader: Reader, topic: str) -> int | None:
    """What shard 0 was written with. The topic itself may have been given more partitions since."""
    cursor = Cursor(topic, 0, (await reader.offsets([(topic, 0)], EARLIEST))[topic, 0])
    while cursor.has_more:
        await reader.fetch([cursor], 0, skip_to_start)
        _check_progress(cursor, 0)
        for record in cursor.records:
            if record.key == keys.POSITION:
                return decode_position(record.value, f"topic {topic}").shard_count
        cursor.records = []
    return None
