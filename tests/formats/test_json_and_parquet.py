import gzip
import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.reading import ms
from tracker.formats import jsontext
from tracker.model.contracts import Contract
from tracker.model.errors import UserError
from tracker.model.events import Landing, Run

NOON = ms("2026-09-01T12:00")
RECORDS = [{"pipeline": "größe", "run_id": f"{n}", "completed_ms": NOON, "status": "ok"} for n in range(3)]
EVENTS = [Run("größe", f"{n}", NOON, "success") for n in range(3)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
TOKYO = [Contract(name="p", timezone="Asia/Tokyo")]
SAVED_AS = {
    "lines": LINES,
    "lines from Windows": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "lines from an old Mac": LINES.replace("\n", "\r"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "array of lines": "[\n" + LINES.replace("}\n{", "},\n{") + "]",
    "jq's output": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "an API's answer": json.dumps({"total": 3, "runs": RECORDS}),
    "camel case": LINES.replace("run_id", "runId").replace("completed_ms", "CompletedMs"),
    "other spellings": LINES.replace(f'"completed_ms": {NOON}', '"completed_at": "1 Sep 2026 12:00"'),
}


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize("how", SAVED_AS)
def test_json_reads_the_same_in_any_layout_and_chunking(read, monkeypatch, how, chunk):
    monkeypatch.setattr(jsontext, "_CHUNK_BYTES", chunk)
    assert read(SAVED_AS[how]) == EVENTS


def test_a_respelled_key_is_read_even_if_the_first_record_lacks_it(read):
    events = read(LINES + json.dumps(RECORDS[0] | {"rowsWritten": 0}) + "\n")
    assert events[-1].rows_written == 0


def test_keys_can_be_mapped(read):
    assert read(LINES.replace("pipeline", "Job Name"), renamed={"job_name": "pipeline"}) == EVENTS


@pytest.mark.parametrize("chunk", [1, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES.replace("\n", "\r\n") + "\r\n{oops\r\n", "log:5: JSON is malformed"),
        (json.dumps([*RECORDS, {"pipeline": "p"}], indent=1), "log:20: a run needs run_id"),
        (json.dumps(RECORDS, indent=1).replace('"2"', "two"), "log:16: the JSON is malformed"),
        (json.dumps(RECORDS)[:-1], "cut off"),
        ("// runs of today and yesterday\n" + json.dumps(RECORDS, indent=1), "log:1: the JSON is malformed"),
        ('{"a":' * 50_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_bad_json_is_reported_with_its_line(read, monkeypatch, content, message, chunk):
    monkeypatch.setattr(jsontext, "_CHUNK_BYTES", chunk)
    with pytest.raises(UserError, match=message):
        read(content)


def test_an_endless_line_is_refused_at_the_limit(read):
    with pytest.raises(UserError, match="log:4: the line is over the limit"):
        read(gzip.compress(LINES.encode() + b"x" * 20_000_000, 1))


def test_a_damaged_first_line_can_be_skipped(read):
    assert read('"status": "ok"}\n' + LINES, skip_invalid=True) == EVENTS


def test_an_empty_file_is_mentioned(read, notes):
    assert read("") == []
    assert "holds no events" in notes[0]


@given(
    st.sampled_from(list(SAVED_AS.values())), st.integers(0, 300), st.integers(0, 9), st.binary(max_size=4)
)
def test_a_damaged_file_gives_events_or_a_message(read, content, at, cut, noise):
    data = content.encode() if isinstance(content, str) else content
    try:
        assert len(read(data[:at] + noise + data[at + cut :])) <= 3
    except UserError as error:
        assert "log" in str(error)


def parquet(columns, **options):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_columns_keep_their_types(read, pack):
    columns = {
        "PIPELINE": pyarrow.array(["p", "p"]).dictionary_encode(),
        "partition_date": [date(2026, 8, 31)] * 2,
        "landed_at": pyarrow.array([NOON * 10**6 + 1] * 2, pyarrow.timestamp("ns", "Europe/Rome")),
        "max_event_time": [datetime(2026, 9, 1, 21), None],
        "row_count": [5000.0, float("nan")],
        "shard_count": [Decimal("3.000"), None],
        "reconciled": [False, None],
        "unused": [[1], [2]],
    }
    start, end = ms("2026-08-31T00:00+09:00"), ms("2026-09-01T00:00+09:00")
    assert read(pack(parquet(columns)), TOKYO) == [
        Landing("p", start, NOON, 5000, False, 3, NOON, partition_end_ms=end),
        Landing("p", start, NOON, partition_end_ms=end),
    ]


def test_sparks_int96_timestamps_are_instants(read):
    noon = datetime(2026, 9, 1, 12, tzinfo=UTC)
    columns = {"pipeline": ["p"], "run_id": [1], "completed_at": [noon], "status": ["ok"]}
    data = parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(data, TOKYO) == [Run("p", "1", NOON, "success")]


def test_parquet_problems_name_the_row_the_damage_or_the_missing_extra(read, monkeypatch):
    data = parquet({"pipeline": ["p", "p"], "observed_ms": [NOON, 5]})
    with pytest.raises(UserError, match="log:2: observed_ms 5"):
        read(data)
    with pytest.raises(UserError, match="as Parquet"):
        read(data[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"freshness-tracker\[parquet\]"):
        read(data)
