"""A pipeline's `probe` key and a file's `tracers` key. The schemas here also supply the valid keys."""

import re
import shlex
from fractions import Fraction
from typing import Any

from tracker.formats.contracts import probe_steps as steps
from tracker.formats.contracts.nodes import Node, suggestion
from tracker.formats.contracts.probe_steps import PAIRS, TEXT, checked, mapping
from tracker.formats.contracts.schedules import read_timezone
from tracker.model.contracts import Contract, ContractSet, is_pattern
from tracker.model.errors import UserError
from tracker.model.probes import (
    DEFAULT_LOOKBACK_MS,
    DEFAULT_RESTORE_TIMEOUT_MS,
    DEFAULT_TIMEOUT_MS,
    MIN_INTERVAL_MS,
    Probe,
    Reconciliation,
    RestoreTest,
    SqlProbe,
    Tracer,
    TracerResult,
)
from tracker.model.times import DAY, MINUTE, format_duration

_WORDS: dict[str, Any] = {"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}}
_RECONCILE = mapping(control=TEXT, url=TEXT, sum=TEXT, tolerance={"type": ["string", "number"]})
_SQL = mapping(
    **dict.fromkeys(("url", "timezone", "partition_field", "shard_field", "landed_field", "lookback"), TEXT),
    table=_WORDS,
    where=PAIRS,
    watermark={"type": "boolean"},
    reconcile=_RECONCILE,
)
_RESULT = mapping(name=TEXT, **steps.READERS)
_RESTORE = mapping(command=_WORDS, every=TEXT, timeout=TEXT, env=PAIRS)
_TRACER = mapping(every=TEXT, timeout=TEXT, update=mapping(**steps.WRITERS))
PROBE_SCHEMA = mapping(every=TEXT, timeout=TEXT, sql=_SQL, tracer=_RESULT, restore=_RESTORE)
TRACERS_SCHEMA: dict[str, Any] = {"type": "object", "additionalProperties": _TRACER}

_SHELL_WORDS = {"|", "||", "&&", "&", ">", ">>", "<", "2>&1", ";"}


def read_probe(node: Node) -> Probe:
    fields = checked(node, PROBE_SCHEMA)
    if not any(kind in fields for kind in ("sql", "tracer", "restore")):
        raise node.error("set at least one of sql, tracer and restore")
    return Probe(
        every_ms=fields.get("every", _read_interval),
        timeout_ms=fields.read("timeout", Node.duration, DEFAULT_TIMEOUT_MS),
        tracer=fields.get("tracer", _read_result),
        sql=fields.get("sql", _read_sql),
        restore=fields.get("restore", _read_restore),
    )


def read_tracers(node: Node) -> dict[str, Tracer]:
    tracers = {}
    for key, body in node.entries().items():
        name = Node(key, body.file, body.line, "tracers").name()
        fields = checked(body, _TRACER)
        tracers[name] = Tracer(
            name=name,
            update=steps.read_update(fields["update"]),
            every_ms=fields.read("every", _read_interval, MINUTE),
            timeout_ms=fields.read("timeout", Node.duration, DEFAULT_TIMEOUT_MS),
            source=body.where,
        )
    return tracers


def check_probes(contracts: ContractSet) -> None:
    """Refuse probes that cannot work with the rest of their contract, or with the tracer that they name."""
    for name, tracer in contracts.tracers.items():
        if contracts.canonical(name) in contracts.named:
            raise UserError(
                f"{tracer.source}: a pipeline is named {name!r} too; give the tracer its own name"
            )
    for contract in contracts.contracts:
        if contract.probe and (problem := _problem(contract, contract.probe, contracts)):
            raise UserError(f"{contract.source}: probe: {problem} (pipeline {contract.name})")


def _problem(contract: Contract, probe: Probe, contracts: ContractSet) -> str | None:
    if is_pattern(contract.name):
        return "a probe looks at one pipeline, so name it, or set `probe: null` on the pattern"
    threshold, field = contract.freshness.threshold_ms, contract.freshness.field
    blind_ms = probe.interval_ms(threshold)
    if probe.tracer:
        tracer = contracts.tracers.get(probe.tracer.tracer)
        if tracer is None:
            hint = suggestion(probe.tracer.tracer, contracts.tracers) if contracts.tracers else None
            return f"no tracer is named {probe.tracer.tracer!r}; {hint or 'declare it under `tracers`'}"
        blind_ms += tracer.every_ms
    if probe.measures_watermark and threshold is not None and threshold <= blind_ms:
        return (
            f"the checks' own intervals add {format_duration(blind_ms)} to the age, so a healthy pipeline "
            f"would pass the threshold of {format_duration(threshold)}: shorten `every`"
        )
    if sql := probe.sql:
        if sql.watermark and not probe.tracer and not field:
            return "name the column in service_levels.freshness.field, or set `watermark: false` under sql"
        if contract.partitions and not (sql.partition_field or field):
            return "name the column that places a row in its partition, in sql.partition_field"
        idle = probe.tracer or not sql.watermark
        about_partitions = sql.partition_field or sql.shard_field or sql.landed_field or sql.reconcile
        if not contract.partitions and (idle or about_partitions):
            return "these sql settings measure partitions, but service_levels.partitions is missing"
        if contract.partitions and contract.partitions.shards and not sql.shard_field:
            return "the contract expects shards: name their column in sql.shard_field"
    return None


def _read_interval(node: Node) -> int:
    if node.duration() < MIN_INTERVAL_MS:
        raise node.error(f"shorter than the limit of {format_duration(MIN_INTERVAL_MS)}")
    return node.duration()


def _read_result(node: Node) -> TracerResult:
    fields = checked(node, _RESULT)
    return TracerResult(tracer=fields["name"].name(), read=steps.read_result(fields))


def _read_sql(node: Node) -> SqlProbe:
    fields = checked(node, _SQL)
    return SqlProbe(
        url=steps.read_url(fields["url"]),
        table=fields.read("table", _read_table, ()),
        where=fields.read("where", steps.read_pairs, ()),
        watermark=fields.read("watermark", Node.flag, True),
        timezone=fields.get("timezone", read_timezone),
        partition_field=fields.get("partition_field", Node.name),
        shard_field=fields.get("shard_field", Node.name),
        landed_field=fields.get("landed_field", Node.name),
        reconcile=fields.get("reconcile", _read_reconciliation),
        lookback_ms=fields.read("lookback", Node.duration, DEFAULT_LOOKBACK_MS),
    )


def _read_table(node: Node) -> tuple[str, ...]:
    """`schema.table`, or a list for names that hold a dot."""
    listed = isinstance(node.value, list)
    parts = [item.name() for item in node.items()] if listed else node.name().split(".")
    if not all(parts) or not 1 <= len(parts) <= 3:
        raise node.error("expected TABLE, SCHEMA.TABLE or DATABASE.SCHEMA.TABLE")
    return tuple(parts)


def _read_reconciliation(node: Node) -> Reconciliation:
    fields = checked(node, _RECONCILE)
    control = steps.read_query(fields["control"])
    if not re.search(r":start(_ms|_date)?\b", control):
        raise fields["control"].error("it must keep to one partition: use :start and :end")
    tolerance, relative = fields.read("tolerance", _read_tolerance, (Fraction(0), False))
    return Reconciliation(
        control=control,
        url=fields.get("url", steps.read_url),
        sum=fields.get("sum", Node.name),
        tolerance=tolerance,
        relative=relative,
    )


def _read_tolerance(node: Node) -> tuple[Fraction, bool]:
    relative = node.text().endswith("%")
    amount = Node(node.text().removesuffix("%"), node.file, node.line, node.key).number()
    if amount < 0:
        raise node.error("a tolerance cannot be negative")
    return (amount / 100 if relative else amount), relative


def _read_restore(node: Node) -> RestoreTest:
    fields = checked(node, _RESTORE)
    every_ms = fields.read("every", _read_interval, DAY)
    return RestoreTest(
        command=_read_command(fields["command"]),
        every_ms=every_ms,
        timeout_ms=fields.read("timeout", Node.duration, min(every_ms, DEFAULT_RESTORE_TIMEOUT_MS)),
        env=fields.read("env", steps.read_pairs, ()),
    )


def _read_command(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, list) and node.value:
        return tuple(item.text() for item in node.value)
    try:
        # A command pasted from a web page may have no-break spaces between its words.
        words = shlex.split(node.text().replace("\N{NO-BREAK SPACE}", " "))
    except ValueError as error:
        raise node.error(f"cannot split the command into words: {error}") from None
    if _SHELL_WORDS.intersection(words):
        raise node.error("it runs without a shell, so pipes and redirections belong in a script")
    return tuple(words)
