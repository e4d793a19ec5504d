import json
import os
import subprocess
from textwrap import dedent

import pytest

from tests.formats.reading import ms
from tests.support.processes import ROOT, now_ms
from tracker.model.errors import UserError

DBT = ROOT / ".cache/dbt/bin/dbt"
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "seeds/raw_orders.csv": "id,loaded_at\n1,2026-09-01 10:00:00\n2,2026-09-01 11:30:00\n",
    "models/orders.sql": "{{ config(materialized='table') }} select * from {{ ref('raw_orders') }}",
    "models/no_orders.sql": "select * from {{ ref('raw_orders') }} where false",
    "models/broken.sql": "select nothing from {{ ref('raw_orders') }}",
    "models/after_broken.sql": "select * from {{ ref('broken') }}",
    "models/sources.yml": """
        models: [{name: orders, columns: [{name: id, data_tests: [unique]}]}]
        sources:
          - name: raw
            schema: main
            config: {loaded_at_field: loaded_at, freshness: {error_after: {count: 1, period: hour}}}
            tables: [{name: raw_orders}, {name: no_orders}]
    """,
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """The artifacts of a real `dbt build` and `dbt source freshness`."""
    assert DBT.exists(), "dbt is missing: `make test` installs it from dev/dbt-requirements.txt"
    folder = tmp_path_factory.mktemp("dbt")
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(dedent(text))
    for command, artifact in (["build"], "run_results.json"), (["source", "freshness"], "sources.json"):
        env = os.environ | {"DO_NOT_TRACK": "1"}
        done = subprocess.run([DBT, *command], cwd=folder, env=env, capture_output=True, text=True)
        assert (folder / "target" / artifact).exists(), done.stdout + done.stderr
    return folder / "target"


def test_a_real_build_gives_a_run_for_each_node_that_it_built(read, target):
    runs = read(target / "run_results.json")
    assert {run.pipeline: (run.status, run.rows_written) for run in runs} == {
        "shop.raw_orders": ("success", 2),
        "shop.orders": ("success", 2),
        "shop.no_orders": ("success", None),
        "shop.broken": ("failed", None),
    }
    assert all(run.max_event_time_ms is None and 0 < now_ms() - run.completed_ms < 300_000 for run in runs)


def test_a_real_freshness_check_gives_an_observation_for_each_source(read, target):
    seen = {
        each.pipeline: (each.max_event_time_ms, bool(each.error)) for each in read(target / "sources.json")
    }
    assert seen == {"raw.raw_orders": (ms("2026-09-01T11:30"), False), "raw.no_orders": (None, False)}


def test_the_manifest_is_refused_by_name(read, target):
    with pytest.raises(UserError, match=r"only sources\.json and run_results\.json"):
        read(target / "manifest.json")


def artifact(kind, result, **args):
    metadata = {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{kind}/v6.json",
        "generated_at": "2026-09-01T12:00:00Z",
    }
    return json.dumps({"metadata": metadata, "results": [result], "args": args})


@pytest.mark.parametrize(
    ("response", "rows"),
    [
        ({"code": "INSERT", "rows_affected": 0}, 0),
        ({"code": "MERGE", "rows_affected": 1}, 1),
        ({"code": "CREATE VIEW", "rows_affected": 0}, None),
        ({"code": "SUCCESS", "rows_affected": 1, "query_id": "q"}, None),
        ({"code": "SUCCESS", "rows_affected": 0, "query_id": "q"}, 0),
        ({"code": "OK", "rows_affected": 0}, None),
        ({"code": "OK", "rows_affected": 40}, 40),
    ],
)
def test_a_count_is_believed_only_where_the_adapter_counts_rows(read, response, rows):
    result = {"unique_id": "model.shop.orders", "status": "success", "adapter_response": response}
    assert read(artifact("run-results", result, which="run"))[0].rows_written == rows


@pytest.mark.parametrize("args", [{"which": "generate"}, {"which": "run", "empty": True}])
def test_a_command_that_writes_no_data_gives_no_runs(read, args):
    assert (
        read(artifact("run-results", {"unique_id": "model.shop.orders", "status": "success"}, **args)) == []
    )


def test_a_source_that_could_not_be_queried_is_a_failed_observation(read):
    result = {"unique_id": "source.shop.raw.orders", "status": "runtime error", "error": "no such table"}
    [seen] = read(artifact("sources", result))
    assert (seen.pipeline, seen.observed_ms, seen.error) == (
        "raw.orders",
        ms("2026-09-01T12"),
        "no such table",
    )
