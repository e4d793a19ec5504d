"""The JSON Schema of the native contract file. The loader's own key lists supply its properties."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from tracker.formats.contracts.levels import BURN_WINDOW_KEYS
from tracker.formats.contracts.native import KEYS
from tracker.formats.contracts.probe_steps import PAIRS, TEXT, mapping
from tracker.formats.contracts.probes import PROBE_SCHEMA, TRACERS_SCHEMA
from tracker.formats.contracts.schedules import PERIODS, WEEKDAY_SPELLINGS
from tracker.model.alerts import AlertType, Severity

Schema = dict[str, Any]

_NAME: Schema = {"type": ["string", "number"]}
_FLAG: Schema = {"type": "boolean"}
_COUNT: Schema = {"type": "integer", "minimum": 0}
_POSITIVE: Schema = {"type": "integer", "minimum": 1}
_DURATION: Schema = {"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)? *[A-Za-z]+ *)+$"}
_CRON: Schema = {"type": "string", "pattern": r"^\S+(\s+\S+){4}$"}
_SHARE: Schema = {
    "type": ["number", "string"],
    "exclusiveMinimum": 0,
    "maximum": 100,
    "pattern": "^[0-9.]+ *%?$",
}

_VALUES: dict[str, tuple[Schema, str]] = {
    "owner": (_NAME, "Who answers for the pipeline. Copied to alerts."),
    "description": (TEXT, "Shown on alerts and pages."),
    "runbook": (TEXT, "A link, copied to alerts."),
    "labels": (PAIRS, "Copied to alerts, for routing."),
    "timezone": (TEXT, "An IANA zone, for schedules and for times without an offset. Default: UTC."),
    "holidays": (TEXT, "A country code with an optional region, such as US or DE-BY."),
    "name": (_NAME, "The report, model or service that reads the data."),
    "sla": (_NAME, "What it needs, as free text."),
    "cron": (_CRON, "When the window opens."),
    "for": (_DURATION, "How long it lasts."),
    "reason": (TEXT, "Why pages are held."),
    "anomaly": (_FLAG, "Alert when gaps or volumes depart from the pipeline's own history."),
    "at_risk": (_FLAG, "Alert when a breach is likely before the next usual run."),
    "availability": (_SHARE, "The share of runs that succeed: 0.999, 99.9 or 99.9%."),
    "threshold": (_DURATION, "Older data is a breach."),
    "max_age_minutes": (_COUNT, "In place of threshold; ages are rounded down to whole minutes."),
    "warn": (_DURATION, "Older data is a warning."),
    "field": (_NAME, "The column that a probe measures."),
    "watermark": ({"enum": ["latest", "highest"]}, "With highest, a later run never moves it back."),
    "due": (_CRON, "Judge the age at these moments only."),
    "measure": ({"enum": ["data", "schedule", "completion"]}, "Anything but data measures the job."),
    "min_rows": (_COUNT, "The fewest rows expected."),
    "max_rows": (_COUNT, "The most rows expected."),
    "check_field": (_NAME, "A date column: the band then holds per day."),
    "skip_reprocess_days": (_COUNT, "Days that may still be rewritten, and are not judged yet."),
    "allow_empty": (_FLAG, "A load of no rows is normal."),
    "every": ({"anyOf": [{"enum": [*PERIODS]}, _DURATION, _CRON]}, "When partitions start."),
    "grace": (_DURATION, "From a partition's end to its deadline."),
    "due_at": (
        {"type": "string", "pattern": "^[0-9]?[0-9](:[0-9][0-9]){1,2}$"},
        "The deadline's local time.",
    ),
    "due_day": (_COUNT, "Days from a partition's start to its due_at."),
    "report_delay": (_DURATION, "Time for a landing's event to arrive. Default: 1m."),
    "since": (TEXT, "The date or time from which partitions are expected."),
    "shards": (_POSITIVE, "The shards of a complete partition."),
    "min_volume_ratio": (_SHARE | {"maximum": 1}, "Of the same partition a week earlier."),
    "target": (_SHARE | {"exclusiveMaximum": 100, "not": {"const": 1}}, "The share of good partitions."),
    "window": (_DURATION, "What the target is measured over. Default: 30d."),
    "min_bad": (_POSITIVE, "The fewest bad partitions that can page."),
    "resolve_after": (_POSITIVE, "Partitions before an episode can resolve. Default: 12."),
    "partitions": (_POSITIVE, "The window's length."),
    "factor": ({"type": "number", "exclusiveMinimum": 0}, "The burn rate that trips it."),
    "short": (_POSITIVE, "A shorter window that must burn as fast."),
}


def contract_schema() -> Schema:
    pipeline = {"$ref": "#/definitions/pipeline"}
    pipelines = {"type": "object", "additionalProperties": {"anyOf": [pipeline, {"type": "null"}]}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "freshness-tracker contracts",
        **_level(KEYS[""], pipelines=pipelines, defaults=pipeline, tracers=TRACERS_SCHEMA),
        "definitions": {"pipeline": _pipeline()},
    }


def _pipeline() -> Schema:
    burn = _level(KEYS["service_levels.partitions.burn"], windows=_list_of(_level(BURN_WINDOW_KEYS)))
    service_levels = _level(
        KEYS["service_levels"],
        freshness={"anyOf": [_DURATION, _level(KEYS["service_levels.freshness"])]},
        row_count=_level(KEYS["service_levels.row_count"]),
        partitions=_level(KEYS["service_levels.partitions"], burn=burn),
    )
    return _level(
        KEYS["pipelines.NAME"],
        service_levels=service_levels,
        severity=mapping(**{kind: {"enum": [*get_args(Severity)]} for kind in get_args(AlertType)}),
        aliases=_list_of(_NAME),
        upstream=_list_of(_NAME),
        downstream=_list_of({"anyOf": [_NAME, _level(KEYS["downstream"])]}),
        calendar=_level(KEYS["calendar"], days=_list_of({"enum": [*WEEKDAY_SPELLINGS]})),
        maintenance=_list_of(_level(KEYS["maintenance"])),
        probe=PROBE_SCHEMA,
        learn=_level(KEYS["learn"]),
    )


def _level(keys: Iterable[str], **nested: Mapping[str, Any]) -> Schema:
    def value(key: str) -> Schema:
        return dict(nested[key]) if key in nested else _VALUES[key][0] | {"description": _VALUES[key][1]}

    return mapping(**{key: value(key) for key in keys})


def _list_of(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}
