"""dbt's sources.json and run_results.json as native records."""

import re
from typing import Any

import msgspec
from msgspec import Struct

# `docs generate` and `compile` report successes too, without having built anything.
_BUILDING_COMMANDS = ("run", "build", "seed", "snapshot", "retry")
_BUILT_NODES = ("model", "seed", "snapshot")
# Nodes that were skipped, reused or left as they were did not run.
_STATUSES = {"success": "success", "error": "failed", "fail": "failed", "partial success": "failed"}
_WRITES_ROWS = re.compile(r"SELECT|INSERT|MERGE|UPDATE|CREATE[ _]TABLE")


class _Metadata(Struct):
    dbt_schema_version: str
    generated_at: str
    invocation_id: str | None = None


class _Args(Struct):
    which: str | None = None
    empty: bool | None = None


class _Timing(Struct):
    name: str
    completed_at: str | None = None


class _Response(Struct):
    code: str | None = None
    rows_affected: int | None = None
    query_id: Any = None


class _Result(Struct):
    unique_id: str
    status: str
    timing: list[_Timing] = []
    adapter_response: _Response | None = None
    max_loaded_at: str | None = None
    snapshotted_at: str | None = None
    error: Any = None


class _Artifact(Struct):
    metadata: _Metadata
    results: list[_Result] = []
    args: _Args | None = None


def read_artifact(document: bytes) -> tuple[list[bytes], str]:
    """The records, and the reason to give if there are none. Raises ValueError."""
    try:
        artifact = msgspec.json.decode(document, type=_Artifact, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"this is not dbt's sources.json or run_results.json: {error}") from None
    metadata, args = artifact.metadata, artifact.args or _Args()
    if "/sources/" in metadata.dbt_schema_version:
        records = [_observation(result, metadata) for result in artifact.results]
        return list(map(msgspec.json.encode, records)), "dbt checked no source"
    if "/run-results/" not in metadata.dbt_schema_version:
        raise ValueError("of dbt's artifacts, only sources.json and run_results.json hold events")
    if args.which and args.which not in _BUILDING_COMMANDS:
        return [], f"the dbt command {args.which!r} builds nothing"
    if args.empty:
        return [], "dbt ran with --empty"
    records = [
        _run(result, metadata)
        for result in artifact.results
        if result.unique_id.partition(".")[0] in _BUILT_NODES and result.status in _STATUSES
    ]
    return list(map(msgspec.json.encode, records)), "dbt built no model, seed or snapshot"


def _observation(result: _Result, metadata: _Metadata) -> dict[str, Any]:
    record = {
        "pipeline": re.sub(r"^source\.[^.]+\.", "", result.unique_id),
        "observed_at": _utc(result.snapshotted_at or metadata.generated_at),
    }
    if result.max_loaded_at is None:
        return {**record, "error": str(result.error or result.status)[:500]}
    # The year 1 is how dbt says that the table is empty.
    if result.max_loaded_at.startswith("0001"):
        return record
    return {**record, "max_event_time": _utc(result.max_loaded_at)}


def _run(result: _Result, metadata: _Metadata) -> dict[str, Any]:
    executed = next((step.completed_at for step in result.timing if step.name == "execute"), None)
    return {
        "pipeline": result.unique_id.partition(".")[2],
        "run_id": metadata.invocation_id or metadata.generated_at,
        "completed_at": _utc(executed or metadata.generated_at),
        "status": _STATUSES[result.status],
        "rows_written": _rows(result.adapter_response or _Response()),
    }


def _rows(response: _Response) -> int | None:
    rows, code = response.rows_affected, (response.code or "").upper()
    if rows is None or rows < 0 or "VIEW" in code:
        return None
    if rows > 1 or _WRITES_ROWS.match(code):
        return rows
    # Where the adapter does not name the statement, 1 may count a status message and 0 may stand for
    # "not counted". Those that give a query id, such as Snowflake's, do mean their 0.
    return 0 if rows == 0 and response.query_id else None


def _utc(time: str) -> str:
    """dbt's times are UTC, whether or not they say so."""
    return time if re.search(r"(Z|[+-]\d\d:?\d\d)$", time) else f"{time}Z"
