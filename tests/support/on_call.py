"""The on-call example, and small helpers for events about the present."""

import csv

from tests.support.processes import EXAMPLES, now_ms

RUNS, SLAS = EXAMPLES / "on-call" / "runs.csv", EXAMPLES / "on-call" / "slas.csv"
NOW = 1767290400000
TABLE = [
    ("ml_features", 60, 70, True, 2),
    ("inventory_sync", 15, 20, True, 0),
    ("exec_dashboard", 1440, 240, False, 0),
    ("support_routing", 30, 14, False, 0),
    ("fraud_scoring", 5, 3, False, 1),
]


def table_of(rows):
    columns = ("pipeline", "max_age_minutes", "data_age_minutes", "in_breach", "silent_success_runs")
    return [tuple(row[column] for column in columns) for row in rows]


def runs_ending_now():
    shift = now_ms() - NOW
    with RUNS.open() as file:
        rows = list(csv.DictReader(file))
    times = ("completed_ms", "max_event_time_ms")
    return [
        row | {name: int(row[name]) + shift for name in times} | {"rows_written": int(row["rows_written"])}
        for row in rows
    ]


def run_at(at, pipeline="p", rows=1, **fields):
    event = {"pipeline": pipeline, "run_id": f"r{at}", "completed_ms": at, "status": "success"}
    return event | {"max_event_time_ms": at, "rows_written": rows} | fields


def write_contracts(folder, **thresholds):
    path = folder / "contracts.yaml"
    entries = (
        f"  '{name}': {{service_levels: {{freshness: {limit}}}}}\n" for name, limit in thresholds.items()
    )
    path.write_text("pipelines:\n" + "".join(entries))
    return path


def lasting(rows):
    """The part of the API's rows that does not change with the time of day."""
    return {
        row["pipeline"]: (row["watermark_ms"], row["silent_success_runs"], row["in_breach"]) for row in rows
    }
