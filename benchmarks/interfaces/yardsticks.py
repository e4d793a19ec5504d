"""What other tools make of the same file. Run as `python yardsticks.py TOOL FILE`."""

import sys

_STATUS = """
select pipeline,
       arg_max(max_event_time_ms, (completed_ms, max_event_time_ms))
           filter (rows_written > 0) as watermark_ms,
       count(distinct run_id) filter (rows_written = 0) as silent_success_runs
from runs where status = 'success' group by pipeline
"""


def duckdb_status(path):
    """Watermarks and silent successes in one query: no validation, history, breaches or SLIs."""
    import duckdb
    import orjson

    reader = {"csv": duckdb.read_csv, "parquet": duckdb.read_parquet}.get(
        path.split(".")[-1], duckdb.read_json
    )
    result = reader(path).query("runs", _STATUS)
    print(orjson.dumps([dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]).decode())


def orjson_loop(path):
    """Decodes each record and does nothing with it."""
    import gzip

    from orjson import loads

    count = 0
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        if path.endswith(".json"):
            count = len(loads(file.read()))
        else:
            for line in file:
                loads(line)
                count += 1
    print(count)


if __name__ == "__main__":
    {"duckdb": duckdb_status, "orjson": orjson_loop}[sys.argv[1]](sys.argv[2])
