"""The tracker's own YAML contract file."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast, get_args

from tracker.formats.contracts import levels, schedules
from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.nodes import Fields, Node, UnknownKey, shortened
from tracker.formats.contracts.probes import read_probe, read_tracers
from tracker.model.alerts import AlertType, Severity
from tracker.model.contracts import Consumer, Contract, Learning, Maintenance, is_pattern
from tracker.model.errors import UserError

Value = TypeVar("Value", bound=Hashable)

# The valid keys of each level; "" is the top of the file.
KEYS: dict[str, tuple[str, ...]] = {
    "": ("pipelines", "defaults", "tracers"),
    "pipelines.NAME": (
        *("service_levels", "owner", "description", "runbook", "labels", "severity", "aliases", "timezone"),
        *("calendar", "upstream", "downstream", "maintenance", "probe", "learn"),
    ),
    "service_levels": ("freshness", "availability", "row_count", "partitions"),
    "service_levels.freshness": levels.FRESHNESS_KEYS,
    "service_levels.row_count": levels.ROW_COUNT_KEYS,
    "service_levels.partitions": levels.PARTITION_KEYS,
    "service_levels.partitions.burn": levels.BURN_KEYS,
    "calendar": schedules.CALENDAR_KEYS,
    "downstream": ("name", "sla"),
    "maintenance": ("cron", "for", "reason"),
    "learn": ("anomaly", "at_risk"),
}
# By parent key: setting the first of a pair on a pipeline displaces the second from the defaults.
_DISPLACES = {
    "freshness": (("threshold", "max_age_minutes"), ("max_age_minutes", "threshold")),
    "partitions": (("grace", "due_at"), ("grace", "due_day"), ("due_at", "grace")),
}
_PLAIN = Contract(name="")


def read_native(document: Node, into: Collected) -> None:
    try:
        _read_file(document.fields(KEYS[""]), into)
    except UnknownKey as error:
        raise _with_its_level(error) from None


def _with_its_level(error: UnknownKey) -> UserError:
    key = error.node.key
    homes = [level or "the top level" for level, keys in KEYS.items() if key in keys]
    if not homes or key == "name":
        return error
    problem = f"the key {key!r} is at the wrong level; it belongs under {' or '.join(homes)}"
    return UserError(f"{error.node.where}: {problem}. Valid here: {', '.join(error.valid)}")


def _read_file(top: Fields, into: Collected) -> None:
    defaults = top.found.get("defaults")
    pipelines = top.get("pipelines", Node.entries) or {}
    if defaults is not None:
        if "aliases" in defaults.fields(KEYS["pipelines.NAME"]):
            raise defaults.entries()["aliases"].error(
                "an alias names one pipeline, so it cannot be a default"
            )
        if not pipelines:
            raise defaults.error("they apply to the pipelines of their own file, and this one has none")
    for key, body in pipelines.items():
        name = Node(key, body.file, body.line, "pipelines").name()
        try:
            into.add(_read_pipeline(name, _with_defaults(defaults, body)))
        except UnknownKey:
            raise
        except UserError as error:
            raise UserError(f"{error} (pipeline {shortened(name)})") from None
    if "tracers" in top:
        for name, tracer in read_tracers(top["tracers"]).items():
            into.add_tracer(name, tracer, top["tracers"].child(name) or top["tracers"])


def _with_defaults(defaults: Node | None, body: Node) -> Node:
    return _merged(defaults, body.holding(body.entries())) if defaults else body


def _merged(base: Node, own: Node, parent: str = "") -> Node:
    """Mappings merge key by key; anything else, null included, replaces the default."""
    if parent == "freshness":
        base, own = levels.spelt_out(base), levels.spelt_out(own)
    if not isinstance(base.value, dict) or not isinstance(own.value, dict):
        return own
    entries = dict(base.value)
    for key, displaced in _DISPLACES.get(parent, ()):
        if key in own.value:
            entries.pop(displaced, None)
    for key, node in own.value.items():
        entries[key] = _merged(entries[key], node, key) if key in entries else node
    return own.holding(entries)


def _read_pipeline(name: str, body: Node) -> Contract:
    fields = body.fields(KEYS["pipelines.NAME"])
    promised = Fields(body, {})
    if "service_levels" in fields:
        promised = fields["service_levels"].fields(KEYS["service_levels"])
    timezone = fields.read("timezone", schedules.read_timezone, "UTC")
    aliases = fields.get("aliases", Node.names) or ()
    if aliases and any(map(is_pattern, (name, *aliases))):
        raise fields["aliases"].error("an alias joins two exact names, so neither can be a pattern")
    partitions = (
        levels.read_partitions(promised["partitions"], timezone) if "partitions" in promised else None
    )
    return Contract(
        name=name,
        owner=_shared(fields.get("owner", Node.text)),
        labels=fields.read("labels", _read_labels, _PLAIN.labels),
        runbook=fields.get("runbook", Node.prose),
        description=fields.get("description", Node.prose),
        aliases=aliases,
        severity=fields.read("severity", _read_severity, _PLAIN.severity),
        timezone=timezone,
        calendar=_shared(fields.get("calendar", schedules.read_calendar)),
        upstream=fields.read("upstream", Node.names, ()),
        downstream=fields.read("downstream", _read_consumers, ()),
        maintenance=_shared(fields.read("maintenance", _read_maintenance, ())),
        freshness=_shared(promised.read("freshness", levels.read_freshness, _PLAIN.freshness)),
        availability=promised.get("availability", levels.read_availability),
        row_band=_shared(promised.read("row_count", levels.read_row_band, _PLAIN.row_band)),
        partitions=_shared(partitions),
        probe=fields.get("probe", read_probe),
        learn=fields.read("learn", _read_learning, _PLAIN.learn),
        source=body.where,
    )


def _shared(value: Value) -> Value:
    """One object for equal values: a large fleet makes only a few distinct promises."""
    return cast(Value, _first_seen(value))


@lru_cache(4096, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def _read_labels(node: Node) -> dict[str, str]:
    return {key: label.text() for key, label in node.entries().items() if label.value is not None}


def _read_severity(node: Node) -> dict[AlertType, Severity]:
    chosen = node.fields(get_args(AlertType)).found
    return {cast(AlertType, kind): level.choice(get_args(Severity)) for kind, level in chosen.items()}


def _read_consumers(node: Node) -> tuple[Consumer, ...]:
    return tuple(map(_read_consumer, node.items()))


def _read_consumer(node: Node) -> Consumer:
    if isinstance(node.value, str):
        return Consumer(name=node.name())
    fields = node.fields(KEYS["downstream"])
    return Consumer(name=fields["name"].name(), sla=fields.get("sla", Node.prose))


def _read_maintenance(node: Node) -> tuple[Maintenance, ...]:
    return tuple(
        Maintenance(
            cron=schedules.read_cron(fields["cron"]),
            duration_ms=schedules.read_span(fields["for"]),
            reason=fields.read("reason", Node.prose, None) or "",
        )
        for fields in (item.fields(KEYS["maintenance"]) for item in node.items())
    )


def _read_learning(node: Node) -> Learning:
    fields = node.fields(KEYS["learn"])
    return Learning(
        anomaly=fields.read("anomaly", Node.flag, False), at_risk=fields.read("at_risk", Node.flag, False)
    )
