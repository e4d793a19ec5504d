"""Contracts -> checks. Only contracts and the environment decide what runs and where it connects."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tracker.model.contracts import Contract, ContractSet, compile_pattern
from tracker.model.errors import UserError
from tracker.model.probes import HttpStep, KafkaStep, Probe, SqlStep, Step, Tracer
from tracker.model.times import HOUR
from tracker.probes.checks import Check, Context
from tracker.probes.ends import KafkaEnd, SqlEnd
from tracker.probes.restores import RestoreCheck
from tracker.probes.tracers import ResultCheck, UpdateCheck
from tracker.stream.cluster import Cluster

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from tracker.probes.databases import Database
    from tracker.probes.http import HttpEnd

DEFAULT_MAX_CONNECTIONS = 40


class Assembly:
    """Drivers are imported when the first check needs them, and closed by `resources`."""

    def __init__(
        self,
        context: Context,
        resources: AsyncExitStack,
        cluster: Cluster | None = None,
        max_connections: int = DEFAULT_MAX_CONNECTIONS,
    ) -> None:
        self._context = context
        self._resources = resources
        self._cluster = cluster
        self._max_connections = max_connections
        self._databases: dict[tuple[str, bool], Database] = {}

    def checks(
        self, contracts: ContractSet, only: Sequence[str] = (), *, restores: bool = True
    ) -> list[Check]:
        patterns = [compile_pattern(each) for each in only or ["*"]]

        def chosen(name: str) -> bool:
            return any(pattern.match(name) for pattern in patterns)

        probed = [(each, each.probe) for each in contracts.contracts if each.probe and chosen(each.name)]
        needed = {probe.tracer.tracer for _, probe in probed if probe.tracer}
        updates = {
            name: self._update(tracer)
            for name, tracer in contracts.tracers.items()
            if name in needed or chosen(name)
        }
        checks: list[Check] = list(updates.values())
        for contract, probe in probed:
            with _located(f"{contract.source}: the probe of {contract.name}"):
                wanted = probe if restores else replace(probe, restore=None)
                checks += self._of_pipeline(contract, self._context.secrets.expand(wanted), updates)
        if not checks:
            raise UserError("no probe matches --only" if only else "these contracts declare no probe to run")
        return checks

    def _update(self, declared: Tracer) -> UpdateCheck:
        with _located(f"{declared.source}: the tracer {declared.name}"):
            step = self._context.secrets.expand(declared.update)
            return UpdateCheck(declared, self._end(step, declared.timeout_ms, writes=True), self._context)

    def _of_pipeline(
        self, contract: Contract, probe: Probe, updates: dict[str, UpdateCheck]
    ) -> Iterator[Check]:
        context = self._context
        if probe.tracer:
            lookback_ms = contract.freshness.threshold_ms or HOUR
            reader = self._end(probe.tracer.read, probe.timeout_ms, lookback_ms=lookback_ms)
            yield ResultCheck(contract, probe, updates[probe.tracer.tracer], reader, context)
        if probe.sql:
            database_at = partial(self._database, timeout_ms=probe.timeout_ms)
            database = database_at(probe.sql.url)
            if probe.sql.watermark and not probe.tracer:
                from tracker.probes.watermarks import WatermarkCheck

                yield WatermarkCheck(contract, probe, database, context)
            if contract.partitions:
                from tracker.probes.partitions import PartitionCheck

                yield PartitionCheck(contract, probe, database_at, context)
        if probe.restore:
            yield RestoreCheck(contract.name, probe.restore, context)

    def _end(
        self, step: Step, timeout_ms: int, *, writes: bool = False, lookback_ms: int = 0
    ) -> "HttpEnd | KafkaEnd | SqlEnd":
        if isinstance(step, SqlStep):
            return SqlEnd(step, self._database(step.url, timeout_ms, writable=writes), timeout_ms)
        if isinstance(step, HttpStep):
            from tracker.probes.http import HttpEnd

            return HttpEnd(step, self._session, timeout_ms)
        from tracker.stream.tracer import TracerTopic

        topic = TracerTopic(self._cluster_of(step), step.topic, step.key, lookback_ms)
        self._resources.push_async_callback(topic.close)
        return KafkaEnd(step, topic, timeout_ms)

    def _cluster_of(self, step: KafkaStep) -> Cluster:
        if step.broker:
            # Another cluster never gets the credentials of the tracker's.
            return Cluster(
                step.broker,
                tls=step.tls,
                tls_ca=step.tls_ca,
                sasl_mechanism=step.sasl_mechanism,
                sasl_username=step.sasl_username,
                sasl_password=step.sasl_password,
            )
        if self._cluster is None:
            raise UserError("its kafka step needs `broker`, or the --broker option")
        return self._cluster

    @cached_property
    def _session(self) -> "ClientSession":
        from tracker.probes.http import open_session

        session = open_session()
        self._resources.push_async_callback(session.close)
        return session

    def _database(self, url: str, timeout_ms: int, *, writable: bool = False) -> "Database":
        if (url, writable) not in self._databases:
            try:
                from tracker.probes.databases import Database
            except ImportError:
                raise UserError("SQL needs an extra: install freshness-tracker[sql]") from None
            limit = self._max_connections
            database = Database(url, timeout_ms=timeout_ms, max_connections=limit, writable=writable)
            self._resources.push_async_callback(database.close)
            self._databases[url, writable] = database
        return self._databases[url, writable]


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
