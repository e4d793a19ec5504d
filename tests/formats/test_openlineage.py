import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tracker.formats.openlineage import LineageReader, lineage_key, memory
from tracker.model.contracts import Contract, ContractSet, Freshness
from tracker.model.events import Lineage, Observation, Run
from tracker.model.limits import MAX_LINEAGE_EVENT_BYTES
from tracker.model.times import DAY, HOUR, SECOND, format_time

NOON = 1_788_264_000_000
ORDERS = "postgres://db:5432/shop.orders"
SCHEDULE = {"nominalTime": {"nominalEndTime": format_time(NOON - HOUR)}}
STREAMING = {"namespace": "flink", "name": "j", "facets": {"jobType": {"processingType": "STREAMING"}}}


def table(name="shop.orders", rows=None, watermark=None, **facets):
    if rows is not None:
        facets["outputStatistics"] = {"rowCount": rows}
    if watermark:
        facets["freshness_watermark"] = {"maxEventTime": format_time(watermark)}
    return {"namespace": "postgres://db:5432", "name": name, "facets": facets}


def event(kind, second=0, *outputs, run_id="r", facets=None, **more):
    record = {
        "eventType": kind,
        "eventTime": format_time(NOON + second * SECOND),
        "run": {"runId": run_id, "facets": facets},
        "job": {"namespace": "airflow", "name": "load"},
        "outputs": outputs,
    }
    return json.dumps(record | more).encode()


def play(*values, contracts=(), pending=None):
    """One record at a time, with a restart between any two."""
    pending = {} if pending is None else pending
    events = []
    for value in values:
        decoded = LineageReader(pending, ContractSet(contracts)).decode([value])
        assert not decoded.refused
        events += decoded.events
    return events


def run(second=0, status="success", watermark=None, rows=None, backfill=False):
    return Run(ORDERS, "r", NOON + second * SECOND, status, watermark, rows, backfill)


def test_completion_is_not_a_watermark_and_a_missing_count_is_not_zero():
    assert play(event("COMPLETE", 0, table())) == [run()]


def test_facts_from_start_and_running_reach_the_completed_run():
    start = event("START", 0, facets=SCHEDULE, inputs=[table("raw"), table()])
    assert play(start, event("RUNNING", 1, table(rows=5)), event("COMPLETE", 2)) == [
        run(2, watermark=NOON - HOUR, rows=5),
        Lineage(ORDERS, ("postgres://db:5432/raw",), NOON + 2 * SECOND),
    ]


@pytest.mark.parametrize(
    ("measure", "output", "watermark"),
    [
        ("data", table(), None),
        ("data", table(rows=0), None),
        ("data", table(rows=1), NOON - HOUR),
        ("data", table(rows=1, dataQualityMetrics={"lastUpdated": format_time(NOON - DAY)}), NOON - DAY),
        (
            "data",
            table(watermark=NOON - DAY, dataQualityMetrics={"lastUpdated": format_time(NOON)}),
            NOON - DAY,
        ),
        ("schedule", table(), NOON - HOUR),
        ("completion", table(rows=1), NOON),
        ("completion", table(watermark=NOON - DAY), NOON - DAY),
    ],
)
def test_where_the_watermark_comes_from(measure, output, watermark):
    contract = Contract(name="orders", aliases=(ORDERS,), freshness=Freshness(measure=measure))
    [result] = play(event("COMPLETE", 0, output, facets=SCHEDULE), contracts=[contract])
    assert result.max_event_time_ms == watermark


def test_a_schedule_that_ends_after_the_run_vouches_for_nothing():
    facets = {"nominalTime": {"nominalEndTime": format_time(NOON + HOUR)}}
    assert play(event("COMPLETE", 0, table(rows=1), facets=facets)) == [run(rows=1)]


def test_our_facet_on_the_run_covers_its_outputs_in_their_own_timezone():
    facets = {"freshness_watermark": {"maxEventTime": "2026-09-01T20:00:00"}}
    value = event("COMPLETE", 0, table(), facets=facets, eventTime="2026-09-01T21:00:00")
    assert play(value, contracts=[Contract(name=ORDERS, timezone="Asia/Tokyo")]) == [
        run(watermark=NOON - HOUR)
    ]


def test_an_airflow_backfill_is_a_backfill():
    start = event("START", facets={"airflow": {"dagRun": {"run_type": "backfill"}}})
    assert play(start, event("COMPLETE", 1, table())) == [run(1, backfill=True)]


def test_a_failure_counts_against_the_outputs_of_its_start_and_a_late_complete_cannot_undo_it():
    events = play(event("START", 0, table(watermark=NOON)), event("FAIL", 1), event("COMPLETE", 2, table()))
    assert events == [run(1, "failed")] * 2


def test_a_retry_under_the_same_id_is_a_new_run():
    values = [event("FAIL", 0, table()), event("START", 5), event("COMPLETE", 9, table())]
    assert play(*values) == [run(0, "failed"), run(9)]


def test_a_constant_run_id_does_not_hide_later_runs():
    assert play(event("COMPLETE", 0, table(rows=5)), event("COMPLETE", 3600, table(rows=0))) == [
        run(0, rows=5),
        run(3600, rows=0),
    ]


@pytest.mark.parametrize("repeat", [event("COMPLETE", 0), event("COMPLETE", 2, table(rows=0))])
def test_a_repeated_complete_gives_the_same_run_and_no_worse_twin(repeat):
    first = event("COMPLETE", 0, table(rows=5, watermark=NOON - HOUR))
    assert play(first, repeat) == [run(watermark=NOON - HOUR, rows=5)] * 2


def test_a_second_complete_with_news_is_not_lost():
    assert play(event("COMPLETE", 0, table()), event("COMPLETE", 1, table(watermark=NOON)))[-1] == run(
        1, watermark=NOON
    )


def test_a_parent_run_and_a_dropped_table_are_no_runs():
    dropped = table(lifecycleStateChange={"lifecycleStateChange": "DROP"})
    assert play(event("COMPLETE"), event("COMPLETE", 0, dropped, run_id="drop")) == []


def test_a_symlink_is_used_when_a_contract_names_it():
    output = table(symlinks={"identifiers": [{"namespace": "hive://meta", "name": "shop.orders"}]})
    contracts = [Contract(name="orders", aliases=("hive://meta/shop.orders",))]
    assert play(event("COMPLETE", 0, output), contracts=contracts)[0].pipeline == "hive://meta/shop.orders"


def test_only_a_streaming_jobs_progress_is_observed():
    output = table(watermark=NOON - HOUR)
    assert play(event("RUNNING", 0, output, job=STREAMING)) == [Observation(ORDERS, NOON, NOON - HOUR)]
    assert play(event("RUNNING", 0, output)) == []


def test_a_file_may_list_the_newest_event_first(read):
    values = [event("COMPLETE", 2), event("RUNNING", 1, table(rows=5)), event("START", facets=SCHEDULE)]
    assert read(b'{"events": [%s], "totalCount": 3}' % b",".join(values)) == [
        run(2, watermark=NOON - HOUR, rows=5)
    ]


def test_all_events_of_a_run_share_a_key():
    parent = {"parent": {"run": {"runId": "p"}}}
    keys = [
        lineage_key(each)
        for each in (event("START"), event("FAIL", facets=parent), event("START", run_id="s"))
    ]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b'{"pipeline": "orders"}', "eventTime"),
        (event("COMPLETED", 0, table()), "eventType 'COMPLETED'"),
        (event("COMPLETE", eventTime="noon"), "not an ISO 8601 time"),
        (event("COMPLETE", 0, table(freshness_watermark={"maxEventTime": "soon"})), "maxEventTime"),
        (event("COMPLETE", 0, table("x" * 600)), "at most 512"),
        (event("COMPLETE", 0, *(table(f"t{n}") for n in range(1001))), "the limit is 1000"),
        (b" " * (MAX_LINEAGE_EVENT_BYTES + 1), "the limit is"),
        (b'{"x":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_bad_event_is_refused_and_leaves_no_trace(value, reason):
    pending = {}
    events, [(position, said)] = LineageReader(pending, ContractSet()).decode(
        [event("START", run_id="s"), value]
    )
    assert (events, position, len(pending)) == ([], 1, 1)
    assert reason in said


def test_memory_is_bounded_and_keeps_open_runs_longest(monkeypatch):
    monkeypatch.setattr(memory, "MAX_OPEN_LINEAGE_RUNS", 20)
    pending = {}
    play(event("START", 0, table()), *(event("COMPLETE", 1, run_id=n) for n in range(50)), pending=pending)
    assert len(pending) == 20
    assert play(event("FAIL", 2), pending=pending) == [run(2, "failed")]


def test_old_runs_are_forgotten_but_one_wrong_clock_does_not_empty_the_memory():
    pending = {}
    later = [event("START", 8 * 86_400, run_id=f"new{n}") for n in range(5)]
    play(*(event("START", run_id=n) for n in range(5)), later[0], pending=pending)
    assert len(pending) == 5
    play(*later, pending=pending)
    assert all("new" in key for key in pending)


steps = st.tuples(
    st.sampled_from(["START", "RUNNING", "COMPLETE", "FAIL", None]),
    st.sampled_from([0, 1, 50, 100]),
    st.sampled_from([None, 0, 5]),
    st.sampled_from([None, NOON - HOUR, NOON]),
)


@given(st.lists(steps, max_size=6), st.integers(0, 5))
@example([("COMPLETE", 0, None, None), ("COMPLETE", 1, None, None), ("START", 0, None, None)], 0)
def test_reading_records_again_gives_no_new_run(steps, rewind):
    values, second = [], 0
    for kind, pause, rows, watermark in steps:
        second += pause
        values.append(event(kind, second, table(rows=rows, watermark=watermark)))
    pending = {}
    first = play(*values, pending=pending)
    assert all(again in first for again in play(*values[rewind:], pending=pending))


@given(st.integers(0, 500), st.integers(0, 9), st.sampled_from([b"", b"null", b"1", b"[]", b'"', b"\xff"]))
def test_a_damaged_event_is_read_or_refused(at, cut, noise):
    value = event("COMPLETE", 0, table(rows=5, watermark=NOON), facets=SCHEDULE, inputs=[table("raw")])
    events, refused = LineageReader({}, ContractSet()).decode([value[:at] + noise + value[at + cut :]])
    assert not (events and refused)
