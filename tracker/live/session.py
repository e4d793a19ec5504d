"""An engine on top of its shards' stores. A shell makes a new session whenever it is unsure of its memory."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from tracker.core import keys
from tracker.core.engine import Engine, Input
from tracker.core.timeline import Records
from tracker.formats.native import decode_events
from tracker.formats.openlineage import LineageReader
from tracker.model.alerts import Alert
from tracker.model.commands import Command
from tracker.model.contracts import ContractSet
from tracker.model.refusals import Refusal
from tracker.store import alert_log
from tracker.store.layout import FORMAT_VERSION, Position
from tracker.store.shard import ShardStore

Kind = Literal["events", "lineage", "commands"]

encode_json = msgspec.json.Encoder().encode
_decode_command = msgspec.json.Decoder(Command).decode


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class Counters:
    """About the process, so they outlive its sessions."""

    events: int = 0
    refusals: int = 0
    alerts: int = 0
    lost_records: int = 0
    last_checkpoint_ms: int = 0


class Read(NamedTuple):
    inputs: Sequence[Input]
    # For each input, the position of its record. None if the two lists pair up.
    sources: list[int] | None
    refused: list[tuple[int, str]]


@dataclass
class Commit:
    """One shard's share of a checkpoint."""

    records: Records
    alerts: list[tuple[Alert, bytes]]
    commands: list[Command]
    refusals: list[Refusal] = field(default_factory=list)


@dataclass(frozen=True)
class AlertsKept:
    per_checkpoint: int
    blocks: int


class Session:
    def __init__(
        self,
        contracts: ContractSet,
        stores: Mapping[int, ShardStore],
        shard_count: int,
        retention_ms: int,
        counters: Counters,
        *,
        first_clock_ms: int,
    ) -> None:
        self.stores = stores
        self.counters = counters
        self.positions = {
            shard: store.position or Position(FORMAT_VERSION, uuid.uuid4().hex, shard_count, first_clock_ms)
            for shard, store in stores.items()
        }
        oldest_first = sorted(stores, key=lambda shard: self.positions[shard].clock_ms)
        self.engine = Engine(
            contracts,
            self.positions[oldest_first[0]].clock_ms,
            wall=wall_ms(),
            archives={shard: stores[shard] for shard in oldest_first},
            shard_count=shard_count,
            retention_ms=retention_ms,
        )
        self.engine.clock.stored_at = {shard: each.clock_ms for shard, each in self.positions.items()}
        self.contracts = contracts
        self._lineage = LineageReader(self.engine.open_lineage_runs, contracts)
        self._refusals: dict[int, list[Refusal]] = {}

    def follow(self, contracts: ContractSet) -> bool:
        """True if they are new."""
        if contracts is self.contracts:
            return False
        self.contracts = contracts
        self._lineage = LineageReader(self.engine.open_lineage_runs, contracts)
        self.engine.set_contracts(contracts)
        return True

    def read(self, kind: Kind, values: Sequence[bytes]) -> Read:
        if kind == "events":
            events, refused = decode_events(values, self.contracts.zone_of)
            if not refused:
                return Read(events, None, refused)
            bad = {position for position, _ in refused}
            return Read(events, [each for each in range(len(values)) if each not in bad], refused)
        inputs: list[Input] = []
        sources, refused = [], []
        for position, value in enumerate(values):
            found, reasons = self._lineage.decode([value]) if kind == "lineage" else _read_command(value)
            inputs += found
            sources += [position] * len(found)
            refused += [(position, reason) for _, reason in reasons]
        return Read(inputs, sources, refused)

    def refuse(self, shard: int, refusal: Refusal) -> None:
        self._refusals.setdefault(shard, []).append(refusal)

    @property
    def has_news(self) -> bool:
        return bool(self.engine.alerts.outbox or self._refusals)

    def prepare(self, kept: AlertsKept) -> dict[int, Commit]:
        """The first half of a checkpoint. Nothing may be applied until `store` has taken the result."""
        clock, commits = self.engine.clock, {}
        for shard, changes in self.engine.collect().items():
            position, records = self.positions[shard], changes.records
            position.clock_ms, position.written_ms = max(position.clock_ms, clock.now), wall_ms()
            encoded = list(map(encode_json, changes.alerts))
            if encoded:
                alert_log.append(position, encoded[-kept.per_checkpoint :], records)
                cutoff = position.written_ms - clock.retention_ms
                alert_log.trim(self.stores[shard], position, kept.blocks, cutoff, records)
            records[keys.POSITION] = msgspec.msgpack.encode(position)
            alerts = list(zip(changes.alerts, encoded, strict=True))
            commits[shard] = Commit(records, alerts, changes.commands, self._refusals.pop(shard, []))
        return commits

    def store(self, commits: Mapping[int, Commit]) -> None:
        for shard, commit in commits.items():
            self.stores[shard].write(commit.records)
            self.counters.alerts += len(commit.alerts)
            self.counters.refusals += len(commit.refusals)
        self.engine.stored()
        self.counters.last_checkpoint_ms = wall_ms()


def _read_command(value: bytes) -> tuple[list[Command], list[tuple[int, str]]]:
    try:
        return [_decode_command(value)], []
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return [], [(0, f"not a command: {error}")]
