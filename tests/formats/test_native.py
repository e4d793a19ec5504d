import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.reading import ms
from tracker.formats.columns import FIELDS
from tracker.formats.files import split_records
from tracker.formats.native import decode_events
from tracker.model.events import Landing, Observation, Run
from tracker.model.limits import MAX_EVENT_BYTES, MAX_NESTING
from tracker.model.times import HOUR, to_ms

NOON = ms("2026-09-01T12:00")
BERLIN = ZoneInfo("Europe/Berlin")
RUN = {"pipeline": "orders", "run_id": "7", "completed_ms": NOON, "status": "success"}


def decode(*records):
    values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in records]
    return decode_events(values, lambda _: BERLIN)


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"run_id": 7},
        {"status": "SUCCEEDED"},
        {"completed_ms": str(NOON)},
        {"completed_ms": NOON + 0.5},
        {"completed_ms": None, "completed_at": "2026-09-01T12:00:00.0009Z"},
        {"completed_ms": None, "completed_at": "2026-09-01 14:00"},
        {"rows_written": -1},
        {"host": {"name": ["a"]}},
    ],
)
def test_spellings_of_one_run_give_one_event(spelling):
    assert decode(RUN | spelling) == ([Run("orders", "7", NOON, "success")], [])


def test_a_daily_partition_ends_at_the_next_local_midnight():
    [landing] = decode({"pipeline": "p", "partition_date": "2026-03-29", "landed_ms": NOON}).events
    start = ms("2026-03-29T00:00+01:00")
    assert landing == Landing("p", start, NOON, partition_end_ms=start + 23 * HOUR)


def test_the_same_partition_name_is_read_in_each_pipelines_own_zone():
    record = {"partition_hour": "2026-09-01T12", "landed_ms": NOON}
    values = [json.dumps(record | {"pipeline": name}).encode() for name in ("berlin", "utc")]
    events = decode_events(values, {"berlin": BERLIN, "utc": UTC}.get).events
    assert [event.partition_start_ms for event in events] == [NOON - 2 * HOUR, NOON]


def test_an_observation_is_not_a_run():
    record = {"pipeline": "p", "observed_ms": NOON, "max_event_time": "2026-09-01T11:00:00Z"}
    assert decode(record).events == [Observation("p", NOON, NOON - HOUR)]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (RUN | {"completed_ms": NOON // 1000}, "looks like epoch seconds"),
        (RUN | {"max_event_time_ms": NOON * 1000}, "looks like epoch microseconds"),
        (RUN | {"completed_ms": None}, "completed_ms or completed_at is required"),
        (RUN | {"status": "running"}, "not the end of a run"),
        (RUN | {"rows_written": -2}, "rows_written must be between"),
        (RUN | {"run_id": "x" * 513}, "the limit is 512"),
        (RUN | {"note": "x" * MAX_EVENT_BYTES}, f"the limit is {MAX_EVENT_BYTES}"),
        ({"pipeline": "p", "landed_ms": NOON}, "a landing needs partition_start"),
        (b'{"pipeline": "\xff"}', "UTF-8"),
        (b'{"x":' + b"[" * 30_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_by_position_and_stops_no_other(record, reason):
    events, [(position, said)] = decode(*[RUN] * 200, record, *[RUN] * 200)
    assert (len(events), position) == (400, 200)
    assert reason in said


def test_nesting_is_allowed_up_to_the_limit_and_brackets_in_text_are_not_nesting():
    def nested(levels):
        return RUN | {"note": '"[{' * 99, "extra": json.loads("[" * (levels - 1) + "]" * (levels - 1))}

    assert [position for position, _ in decode(nested(MAX_NESTING), nested(MAX_NESTING + 1)).refused] == [1]


@given(st.datetimes(datetime(1974, 1, 1), datetime(2200, 1, 1)))
def test_a_local_time_is_the_instant_that_zoneinfo_says(moment):
    [run] = decode(RUN | {"completed_ms": None, "completed_at": moment.isoformat()}).events
    assert run.completed_ms == to_ms(moment.replace(tzinfo=BERLIN, fold=0))


odd_values = st.one_of(
    st.sampled_from(
        [None, True, NOON, "success", "2026-09-01", "0001-01-01T00:00+23:00", "9999-12-31", [], {}]
    ),
    st.integers(),
    st.floats(),
    st.text(max_size=5),
)


@given(st.lists(st.dictionaries(st.sampled_from(FIELDS), odd_values).map(RUN.__or__) | st.binary()))
def test_every_record_gives_a_valid_event_or_a_refusal(records):
    events, refused = decode(*records)
    assert len(events) + len(refused) == len(records)
    for event in events:
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event


@pytest.mark.parametrize(
    ("body", "records"),
    [
        (b'{\n "a": 1\n}\n', [b'{\n "a": 1\n}']),
        (b'\xef\xbb\xbf [{"a": 1},\n {"b": [2]}]', [b'{"a": 1}', b'{"b": [2]}']),
        (b'{"a": 1}\r\n\r\nnonsense\r\n{"b": 2}', [b'{"a": 1}', b"nonsense", b'{"b": 2}']),
        (b'[{"a": 1},', [b'[{"a": 1},']),
        (b" ", []),
    ],
)
def test_a_request_is_an_object_an_array_or_lines(body, records):
    assert split_records(body) == records


iso_times = st.builds(
    lambda moment, offset: moment.isoformat() + offset,
    st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["Z", "Z", "Z", "+05:30", "-08:00", "", "999Z"]),
)
marks = st.one_of(iso_times, st.sampled_from([None, "", "soon"]))
iso_runs = st.fixed_dictionaries(
    {
        "pipeline": st.just("p"),
        "run_id": st.just("7"),
        "completed_at": iso_times,
        "status": st.just("failed"),
    },
    optional={"max_event_time": marks, "rows_written": st.integers(-1, 2), "backfill": st.booleans()},
)
iso_landings = st.fixed_dictionaries(
    {"pipeline": st.just("p"), "landed_at": iso_times},
    optional={
        "partition_start": marks,
        "partition_hour": marks,
        "partition_date": st.just("2026-03-29"),
        "max_event_time": marks,
        "row_count": st.integers(-1, 2),
        "shard_count": st.integers(0, 2),
        "reconciled": st.booleans(),
    },
)


@given(st.lists(iso_runs, max_size=3) | st.lists(iso_landings, max_size=3))
def test_iso_events_that_are_read_by_column_equal_those_read_singly(records):
    # An unknown field is ignored, and sends a record to the general reader.
    assert decode(*records) == decode(*(each | {"note": "x"} for each in records))
