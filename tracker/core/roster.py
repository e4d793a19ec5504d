"""Which pipelines exist, which shard each belongs to, and under which contract."""

from collections.abc import Iterator, Mapping
from zlib import crc32

import msgspec

from tracker.core import keys
from tracker.core.clock import Clock
from tracker.core.pipeline import Pipeline
from tracker.core.state import State
from tracker.core.terms import NO_TERMS, Terms
from tracker.core.timeline import Archive
from tracker.core.windows import TRIMS_PER_RETENTION
from tracker.model.contracts import ContractSet
from tracker.model.errors import RefusedError
from tracker.model.limits import MAX_PIPELINES

_decode_state = msgspec.msgpack.Decoder(State).decode


def home_shard(name: str, shard_count: int) -> int:
    """Part of the stored format."""
    return crc32(name.encode()) % shard_count


class Roster:
    def __init__(self, archives: Mapping[int, Archive], shard_count: int, clock: Clock) -> None:
        self.archives = archives
        self.shard_count = shard_count
        self.contracts = ContractSet()
        self._clock = clock
        self._terms: dict[str, Terms] = {}
        self.pipelines = {each.name: each for each in self._load(keys.PIPELINE)}
        self.internal = {each.name: each for each in self._load(keys.INTERNAL)}
        # By every name seen in events, aliases included. None for a pipeline of another worker.
        self.routes: dict[str, Pipeline | None] = {}

    def set_contracts(self, contracts: ContractSet) -> None:
        self.contracts = contracts
        self._terms = {}
        self.routes.clear()

    def terms_of(self, name: str) -> Terms:
        contract = self.contracts.find(name)
        if contract is None:
            return NO_TERMS
        if contract.name not in self._terms:
            self._terms[contract.name] = Terms(contract)
        return self._terms[contract.name]

    def settled(self, name: str) -> Pipeline | None:
        """By its canonical name, if it is this worker's."""
        if pipeline := self.pipelines.get(name):
            pipeline.settle()
        return pipeline

    def shard_of(self, name: str) -> int:
        return home_shard(self.contracts.canonical(name), self.shard_count)

    def admit(self, reported_name: str, watched_ms: int) -> Pipeline | None:
        """The pipeline for this name, new if need be. None if it is another worker's."""
        name = self.contracts.canonical(reported_name)
        pipeline = self.pipelines.get(name)
        if pipeline is None and self.shard_of(name) in self.archives:
            if not name.isprintable() or name != name.strip():
                raise RefusedError("the pipeline's name has control characters, or spaces at an end")
            if len(self.pipelines) >= MAX_PIPELINES and name not in self.contracts.named:
                raise RefusedError(f"this tracker has reached the limit of {MAX_PIPELINES} pipelines")
            pipeline = self.pipelines[name] = self._create(
                keys.PIPELINE, name, self.terms_of(name), watched_ms
            )
        if len(self.routes) < 4 * MAX_PIPELINES:
            self.routes[reported_name] = pipeline
        return pipeline

    def admit_internal(self, name: str) -> Pipeline | None:
        if name not in self.internal and home_shard(name, self.shard_count) in self.archives:
            if len(self.internal) >= MAX_PIPELINES:
                raise RefusedError(f"this tracker has reached the limit of {MAX_PIPELINES} tracers")
            self.internal[name] = self._create(keys.INTERNAL, name, NO_TERMS, self._clock.now)
        return self.internal.get(name)

    def _create(self, kind: bytes, name: str, terms: Terms, watched_ms: int) -> Pipeline:
        key, shard = kind + name.encode(), home_shard(name, self.shard_count)
        # Spread out, so that a fleet that was admitted together is not trimmed together.
        trim_in = crc32(key) % (self._clock.retention_ms // TRIMS_PER_RETENTION)
        state = State(watched_ms, terms.window_ms, self._clock.present + trim_in)
        return Pipeline(key, name, shard, state, terms, self.archives[shard])

    def _load(self, kind: bytes) -> Iterator[Pipeline]:
        for shard, archive in self.archives.items():
            for key, value in archive.scan(kind, keys.end_of(kind)):
                pipeline = Pipeline(key, key[1:].decode(), shard, _decode_state(value), NO_TERMS, archive)
                pipeline.stored_hash = hash(value)
                yield pipeline
