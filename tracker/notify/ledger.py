"""What is open, who was told, and what is still to be sent.

A batch of alerts, the messages that it causes and the position after it are one SQLite transaction, and a
message is deleted only once its receiver has taken it. So a crash can repeat a message, but never lose one.

While history is read (a first start, or after the position was lost) episodes are only opened and closed.
What is still open at its end is then announced.
"""

import logging
import sqlite3
from pathlib import Path
from typing import NamedTuple

import msgspec

from tracker.model.alerts import Alert
from tracker.model.errors import UserError
from tracker.notify.routes import Routing
from tracker.stream.alerts import AlertBatch

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_URGENCY = {"page": 0, "ticket": 1, "info": 2}
_SCHEMA = f"""
BEGIN;
CREATE TABLE reading (source TEXT, position TEXT, in_history INTEGER);
INSERT INTO reading VALUES (NULL, NULL, 1);
CREATE TABLE open (episode TEXT PRIMARY KEY, alert BLOB, confirmed INTEGER);
CREATE TABLE told (episode TEXT, target TEXT, opening BLOB, PRIMARY KEY (episode, target));
CREATE INDEX told_by_target ON told (target);
CREATE TABLE queue (
    number INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT, episode TEXT, urgency INTEGER, alert BLOB,
    opening BLOB, queued_ms INTEGER, refusals INTEGER DEFAULT 0, not_before_ms INTEGER DEFAULT 0
);
CREATE INDEX queue_in_order ON queue (target, urgency, number);
CREATE INDEX queue_by_episode ON queue (target, episode, number);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_encode = msgspec.json.encode
_decode = msgspec.json.Decoder(Alert).decode


class Message(NamedTuple):
    alert: Alert
    # The firing record that this receiver knows the episode by.
    opening: Alert
    number: int = 0
    refusals: int = 0


class Ledger:
    def __init__(self, folder: Path, routing: Routing, source: str, now_ms: int) -> None:
        self._db = _connect(folder)
        self._routing = routing
        self._leased = {target.name for target in routing.targets if target.kind == "alertmanager"}
        self.unrouted = 0
        last_source, position, in_history = self._db.execute("SELECT * FROM reading").fetchone()
        self.position: str | None = position
        self._in_history = bool(in_history)
        with self._db:
            if last_source != source:
                self._begin_history()
                self.position = None
                self._db.execute("UPDATE reading SET source = ?, position = NULL, in_history = 1", (source,))
            elif not self._in_history:
                # The routes may have changed since the last start.
                self._announce_open(now_ms)

    def close(self) -> None:
        self._db.close()

    def take(self, batch: AlertBatch, now_ms: int) -> None:
        if batch.position == self.position and not (batch.alerts or batch.missed or self._in_history):
            return
        with self._db:
            if batch.missed:
                log.warning("some alerts expired or were wiped before they were read: reading all again")
                self._begin_history()
            for _, alert in batch.alerts:
                self._apply(alert, now_ms)
            if self._in_history and batch.caught_up:
                self._end_history(now_ms)
            progress = (batch.position, self._in_history)
            self._db.execute("UPDATE reading SET position = ?, in_history = ?", progress)
        self.position = batch.position

    def _apply(self, alert: Alert, now_ms: int) -> None:
        if alert.state == "resolved":
            self._resolve(alert, now_ms)
        elif alert.held_by is None:
            self._db.execute("REPLACE INTO open VALUES (?, ?, 1)", (alert.episode, _encode(alert)))
            if not self._in_history:
                self._announce(alert, now_ms)
        else:
            self._db.execute("UPDATE open SET confirmed = 1 WHERE episode = ?", (alert.episode,))

    def _begin_history(self) -> None:
        self._in_history = True
        self._db.execute("UPDATE open SET confirmed = 0")

    def _end_history(self, now_ms: int) -> None:
        self._in_history = False
        # No resolution will ever come for these, and Alertmanager would be told for ever that they fire.
        for (stored,) in self._db.execute("SELECT alert FROM open WHERE NOT confirmed").fetchall():
            alert = _decode(stored)
            summary = f"The tracker no longer has a record of this alert. Check {alert.pipeline} yourself."
            self._resolve(_ended(alert, summary, now_ms), now_ms)
        self._announce_open(now_ms)

    def _announce_open(self, now_ms: int) -> None:
        for (stored,) in self._db.execute("SELECT alert FROM open ORDER BY rowid"):
            self._announce(_decode(stored), now_ms)

    def _announce(self, alert: Alert, now_ms: int) -> None:
        targets = self._routing.targets_of(alert)
        if not targets and alert.severity != "info":
            self.unrouted += 1
            log.warning("no route takes the %s (%s) of %r", alert.type, alert.severity, alert.pipeline)
        told = self._told_of(alert.episode)
        for target in targets:
            if earlier := told.get(target):
                if _URGENCY[alert.severity] >= _URGENCY[earlier.severity]:
                    continue
                # Severity is part of an alert's identity in Alertmanager, so the milder one has to end.
                if target in self._leased:
                    self._enqueue(
                        target, _ended(earlier, f"Now a {alert.severity}.", now_ms), earlier, now_ms
                    )
            self._db.execute("REPLACE INTO told VALUES (?, ?, ?)", (alert.episode, target, _encode(alert)))
            self._enqueue(target, alert, alert, now_ms)

    def _resolve(self, alert: Alert, now_ms: int) -> None:
        for target, opening in self._told_of(alert.episode).items():
            self._enqueue(target, alert, opening, now_ms)
        self._db.execute("DELETE FROM told WHERE episode = ?", (alert.episode,))
        self._db.execute("DELETE FROM open WHERE episode = ?", (alert.episode,))

    def _told_of(self, episode: str) -> dict[str, Alert]:
        rows = self._db.execute("SELECT target, opening FROM told WHERE episode = ?", (episode,))
        return {target: _decode(opening) for target, opening in rows}

    def _enqueue(self, target: str, alert: Alert, opening: Alert, now_ms: int) -> None:
        self._db.execute(
            "INSERT INTO queue (target, episode, urgency, alert, opening, queued_ms)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (target, alert.episode, _URGENCY[opening.severity], _encode(alert), _encode(opening), now_ms),
        )

    def due(self, target: str, limit: int, now_ms: int) -> list[Message]:
        """Pages first, then oldest first; never a message ahead of an earlier one of its episode."""
        rows = self._db.execute(
            """SELECT alert, opening, number, refusals FROM queue AS this
            WHERE target = ? AND not_before_ms <= ? AND NOT EXISTS (
                SELECT 1 FROM queue
                WHERE target = this.target AND episode = this.episode AND number < this.number
            ) ORDER BY urgency, number LIMIT ?""",
            (target, now_ms, limit),
        )
        return [Message(_decode(alert), _decode(opening), *rest) for alert, opening, *rest in rows]

    def delivered(self, messages: list[Message]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM queue WHERE number = ?", [(each.number,) for each in messages])

    def put_aside(self, messages: list[Message], until_ms: int) -> None:
        with self._db:
            self._db.executemany(
                "UPDATE queue SET refusals = refusals + 1, not_before_ms = ? WHERE number = ?",
                [(until_ms, each.number) for each in messages],
            )

    def open_at(self, target: str) -> list[Message]:
        rows = self._db.execute("SELECT opening FROM told WHERE target = ?", (target,))
        return [Message(alert, alert) for alert in (_decode(opening) for (opening,) in rows)]

    def open_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM open").fetchone()[0])

    def backlog(self) -> dict[str, tuple[int, int]]:
        """Per target with a queue: its length, and when its oldest message was queued."""
        rows = self._db.execute("SELECT target, count(*), min(queued_ms) FROM queue GROUP BY target")
        return {target: (count, oldest_ms) for target, count, oldest_ms in rows}


def _ended(alert: Alert, summary: str, now_ms: int) -> Alert:
    changes = {"state": "resolved", "id": f"{alert.id}-ended", "page": False, "at_ms": now_ms}
    return msgspec.structs.replace(alert, summary=summary, **changes)


def _connect(folder: Path) -> sqlite3.Connection:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(folder / "notify.sqlite", timeout=1)
        db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
        )
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            db.executescript(_SCHEMA)
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise UserError(f"another notifier is using {folder}: give each its own --state-dir") from None
        raise UserError(f"cannot use the state in {folder}: {error}") from None
    if version not in (0, FORMAT_VERSION):
        db.close()
        raise UserError(f"{folder} has state of format {version}; this version reads format {FORMAT_VERSION}")
    return db
