"""What --once saw, as rows for people."""

from typing import Any

from tracker.model.events import Landing, Observation
from tracker.model.times import format_duration, format_time
from tracker.probes.runner import Findings

COLUMNS = ("pipeline", "check", "result", "time", "age", "rows", "shards", "reconciled", "note")


def sorted_events(findings: Findings) -> list[Observation | Landing]:
    return sorted(findings.events, key=_place)


def _place(event: Observation | Landing) -> tuple[str, int, str]:
    if isinstance(event, Landing):
        return event.pipeline, event.partition_start_ms, ""
    return event.pipeline, 0, event.check


def rows_of(findings: Findings) -> list[dict[str, Any]]:
    rows = [_landing(each) if isinstance(each, Landing) else _look(each) for each in sorted_events(findings)]
    landed = {each.pipeline for each in findings.events if isinstance(each, Landing)}
    for check in findings.checks:
        # No event says these things.
        if check.kind == "partitions" and (check.error or check.name not in landed):
            result = "failed" if check.error else "nothing new"
            rows.append({"pipeline": check.name, "check": "partition", "result": result, "note": check.error})
    return sorted(rows, key=lambda row: row["pipeline"])


def _look(seen: Observation) -> dict[str, Any]:
    row = {"pipeline": seen.pipeline, "check": seen.check, "result": "ok", "note": seen.error}
    if seen.error:
        return row | {"result": "failed"}
    if newest := seen.max_event_time_ms:
        age_ms = seen.observed_ms - newest
        note = "in the future" if age_ms < 0 else None
        return row | {"time": format_time(newest), "age": format_duration(age_ms), "note": note}
    return row | {"result": "no data"} if seen.check == "watermark" else row


def _landing(landing: Landing) -> dict[str, Any]:
    return {
        "pipeline": landing.pipeline,
        "check": "partition",
        "result": "landed",
        "time": format_time(landing.partition_start_ms),
        "rows": landing.row_count,
        "shards": landing.shard_count,
        "reconciled": landing.reconciled,
        "note": "backfill" if landing.backfill else f"at {format_time(landing.landed_ms)}",
    }
