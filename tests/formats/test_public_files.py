"""What a person reads in each of the public sample files."""

import pytest

from tests.formats.reading import ms
from tracker.model.contracts import Contract
from tracker.model.events import Landing, Lineage, Observation, Run

GCP = "bigquery/random-gcp-project.dbt_test1."
MOCK = "bigquery/mock-project.test."
FOOD = "postgres://postgres:5432/food_delivery.public."
CLL = "file/tmp/cll_test/"
CLICKHOUSE = "clickhouse://localhost:8123/mydb.myschema.mytable"
MARQUEZ = "my-datasource-namespace/instance.schema."


def ran(pipeline, at, rows=None, watermark=None, status="success", upstream=()):
    return pipeline, ms(at), status, rows, watermark and ms(watermark), list(upstream)


RUNS = {
    "openlineage/airflow-1.14_bigquery_dag.jsonl": [
        ran(
            MOCK + "upload",
            "2024-11-26T13:05:29.606",
            upstream=["gs://mock-bucket/copied.csv", "gs://mock-bucket/test.csv"],
        ),
        ran(MOCK + "upload_cp", "2024-11-26T13:05:34.626", upstream=[MOCK + "upload"]),
        ran("gs://mock-bucket/result.csv", "2024-11-26T13:05:39.460", upstream=[MOCK + "upload_cp"]),
    ],
    "openlineage/dbt-2021_fail.json": [
        ran(GCP + "test_first_dbt_model", "2021-07-28T12:09:47.994"),
        ran(
            GCP + "test_second_dbt_model", "2021-07-28T12:09:48.778", upstream=[GCP + "test_first_dbt_model"]
        ),
        ran(
            GCP + "test_second_parallel_dbt_model",
            "2021-07-28T13:10:51.245",
            status="failed",
            upstream=[GCP + "source_table"],
        ),
    ],
    "openlineage/marquez_event_full.json": [
        ran(MARQUEZ + "table", "2020-12-28T19:51:01.641", 2000, "2020-12-17T04:00:00.001")
    ],
    "openlineage/rentgen_airflow.jsonl": [
        ran(
            FOOD + "popular_orders_day_of_week",
            "2024-07-05T09:07:37.858",
            upstream=[FOOD + "top_delivery_times"],
        )
    ],
    "openlineage/rentgen_dbt.jsonl": [
        ran(
            "spark://localhost:10000/demo_schema.target_table",
            "2025-05-20T08:27:18.581",
            2,
            upstream=["spark://localhost:10000/demo_schema.source_table"],
        )
    ],
    "openlineage/rentgen_flink.jsonl": [
        ran(
            "kafka://kafka-host2:9092/output_topic",
            "2025-04-22T08:39:53.938",
            upstream=["kafka://kafka-host1:9092/input_topic"],
        )
    ],
    "openlineage/rentgen_spark.jsonl": [
        ran(
            CLICKHOUSE,
            "2024-07-05T09:07:15.642",
            10_000,
            upstream=["hdfs://test-hadoop:9820/user/hive/warehouse/mydatabase.db/source_table"],
        )
    ],
    "openlineage/rentgen_unknown.jsonl": [
        ran(
            CLICKHOUSE,
            "2024-07-05T09:07:15.642",
            10_000,
            upstream=["hive://test-hadoop:9083/mydatabase.source_table"],
        )
    ],
    "openlineage/simple_run_event.json": [
        ran("bigquery/test.table.output", "2023-04-04T13:21:16.098", upstream=["bigquery/test.table.input"])
    ],
    "openlineage/spark-1.19_ctas_zero_rows.jsonl": [
        ran(CLL + "cll_source1", "2024-08-06T13:26:53.465"),
        ran(CLL + "cll_source2", "2024-08-06T13:26:53.511"),
        ran(CLL + "tbl1", "2024-08-06T13:26:54.340", 0, upstream=[CLL + "cll_source1", CLL + "cll_source2"]),
    ],
    "openlineage/spark-1.23_bigquery.jsonl": [
        ran(
            "file/tmp/outputs/1729097570970",
            "2024-10-16T16:53:51.761",
            1,
            upstream=["bigquery/bigquery-public-data.samples.shakespeare"],
        )
    ],
    "dbt_artifacts/run_results_ol_fail.json": [
        ran("dbt_bigquery_test.test_second_parallel_dbt_model", "2021-07-28T12:09:48.781", status="failed"),
        ran("dbt_bigquery_test.test_first_dbt_model", "2021-07-28T12:09:47.994", 2),
        ran("dbt_bigquery_test.test_second_dbt_model", "2021-07-28T12:09:48.778"),
    ],
    "dbt_artifacts/run_results_ol_postgres.json": [
        ran("jaffle_shop.stg_customers", "2022-12-14T21:28:16.964"),
        ran("jaffle_shop.stg_orders", "2022-12-14T21:28:17.030"),
        ran("jaffle_shop.stg_payments", "2022-12-14T21:28:17.076"),
        ran("jaffle_shop.customers", "2022-12-14T21:28:17.140", 100),
        ran("jaffle_shop.orders", "2022-12-14T21:28:17.196", 99),
    ],
    "dbt_artifacts/run_results_v1.json": [
        ran("jaffle_shop.stg_payments", "2021-08-12T09:11:56.927"),
        ran("jaffle_shop.stg_orders", "2021-08-12T09:11:56.957"),
        ran("jaffle_shop.stg_customers", "2021-08-12T09:11:57.041"),
        ran("jaffle_shop.order_payments", "2021-08-12T09:11:59.361", 99),
        ran("jaffle_shop.customer_orders", "2021-08-12T09:11:59.377", 62),
        ran("jaffle_shop.customer_payments", "2021-08-12T09:11:59.484", 62),
        ran("jaffle_shop.fct_orders", "2021-08-12T09:12:01.680", 99),
        ran("jaffle_shop.dim_customers", "2021-08-12T09:12:01.869", 100),
    ],
}
OTHER_EVENTS = {
    "openlineage/marquez_event_job_event.json": [
        Lineage(MARQUEZ + "output-1", (MARQUEZ + "input-1",), ms("2020-12-28T19:52:00.001+10:00"))
    ],
    "dbt_artifacts/sources_ticketswap.json": [
        Observation("sample_source", ms("2025-01-01T11:22:36"), ms("2025-01-01T11:02:27.087"))
    ],
}
NO_OUTPUT = "no run in it ended with an output"
PASSED_OVER = {
    "openlineage/airflow-1.14_no_outputs.jsonl": NO_OUTPUT,
    "openlineage/correlator_spark_fail.json": NO_OUTPUT,
    "openlineage/dbt-2021_test.json": NO_OUTPUT,
    "openlineage/marquez_event_dataset_event.json": NO_OUTPUT,
    "openlineage/marquez_event_required_no_timezone.json": NO_OUTPUT,
    "dbt_artifacts/run_results_v6.json": "'generate' builds nothing",
    "dbt_artifacts/sources_revops.json": "dbt checked no source",
}


def test_every_file_is_listed(public):
    found = [path for folder in ("openlineage", "dbt_artifacts") for path in (public / folder).iterdir()]
    assert {str(path.relative_to(public)) for path in found} == {*RUNS, *OTHER_EVENTS, *PASSED_OVER}


@pytest.mark.parametrize("name", RUNS)
def test_runs(public, read, name):
    events = read(public / name)
    upstream = {each.pipeline: list(each.upstream) for each in events if isinstance(each, Lineage)}
    assert [
        (
            e.pipeline,
            e.completed_ms,
            e.status,
            e.rows_written,
            e.max_event_time_ms,
            upstream.get(e.pipeline, []),
        )
        for e in events
        if isinstance(e, Run)
    ] == RUNS[name]


@pytest.mark.parametrize("name", OTHER_EVENTS)
def test_other_events(public, read, name):
    assert read(public / name) == OTHER_EVENTS[name]


@pytest.mark.parametrize("name", PASSED_OVER)
def test_a_file_without_events_is_passed_over_with_the_reason(public, read, notes, name):
    assert read(public / name) == []
    assert PASSED_OVER[name] in notes[0]


def test_the_italian_daily_arrivals(public, read):
    events = read(public / "arrivals/landings.csv", [Contract(name="dpc_regions", timezone="Europe/Rome")])
    start, end = ms("2020-03-08T00:00+01:00"), ms("2020-03-09T00:00+01:00")
    assert events[0] == Landing("dpc_regions", start, ms("2020-03-08T18:07:05"), 21, partition_end_ms=end)
    assert len({event.partition_start_ms for event in events}) == len(events) == 965
