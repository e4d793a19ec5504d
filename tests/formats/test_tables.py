import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.reading import ms
from tracker.formats.sources import HEAD_BYTES
from tracker.formats.tables import read_table
from tracker.model.contracts import Contract
from tracker.model.errors import UserError
from tracker.model.events import Run

HEADER = "pipeline,run_id,completed_at,status,rows_written\n"
ROWS = "aufträge,a,2026-09-01T12:00:00Z,success,4110\norders,b,2026-09-01T13:00:00Z,failed,\n"
CLEAN = HEADER + ROWS
EVENTS = [
    Run("aufträge", "a", ms("2026-09-01T12:00"), "success", rows_written=4110),
    Run("orders", "b", ms("2026-09-01T13:00"), "failed"),
]
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "psql": HEADER.replace(",", " | ") + "---+---\n" + ROWS.replace(",", " | ") + "(2 rows)\n",
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "headers as words": "Pipeline, Run ID ,completedAt,STATUS,Rows-Written\n" + ROWS,
    "title": "Pipeline,September\nExported by ops\n\n" + CLEAN,
    "blank rows": HEADER + "\n" + ROWS + " \n,,,,\n",
    "totals": CLEAN + "Total,,,,4110\n",
    "joined exports": HEADER + HEADER.join(ROWS.splitlines(keepends=True)),
}


def one_cell(read, column, cell, separator=",", **options):
    row = {"pipeline": "p", "run_id": "a", "status": "ok", "completed_at": "2026-09-01", column: f'"{cell}"'}
    [event] = read(f"{separator.join(row)}\n{separator.join(row.values())}\n", **options)
    return event


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(read, how):
    assert read(SAVED_AS[how]) == EVENTS


@pytest.mark.parametrize("shift", range(3))
def test_a_character_across_the_end_of_the_sample_leaves_utf8_recognised(read, shift):
    name = "注" * 500
    text = " " * shift + HEADER + f"{name},a,2026-09-01,ok,1\n" * (HEAD_BYTES // 1000)
    assert {event.pipeline for event in read(text)} == {name}


def test_rows_keep_the_number_of_the_line_that_they_start_on(tmp_path):
    (tmp_path / "t").write_text('Limits\n\nPipeline;Note\na;"two\nlines"\n\nb\n')
    table = read_table(tmp_path / "t", ["pipeline"])
    assert (table.headers, list(table.rows)) == (
        ["pipeline", "note"],
        [(4, ["a", "two\nlines"]), (7, ["b", ""])],
    )


@pytest.mark.parametrize(
    "cell",
    [
        "2026-09-14 13:30:00",
        "2026-09-14 13:30:00.000 UTC",
        "2026-09-14 15:30:00 +0200",
        "2026-09-14 15:30:00+02",
        "2026-09-14 15:30:00 +0200 CEST",
        "2026-09-14t13:30:00z",
        "2026/9/14 13:30",
        "14.09.2026 13:30",
        "9/14/2026 1:30:00 PM",
        "14-Sep-26 13:30",
        "September 14th, 2026, 1:30 p.m.",
        "Mon, 14 Sep 2026 13:30:00 GMT",
        "Mon Sep 14 13:30:00 UTC 2026",
        "20260914133000",
        "20260914T133000Z",
        "1789392600",
        "1789392600000",
        "46279.5625",
    ],
)
def test_spellings_of_a_time(read, cell):
    assert one_cell(read, "completed_at", cell).completed_ms == ms("2026-09-14T13:30")


def test_a_time_without_an_offset_is_in_the_contracts_timezone(read):
    contracts = [Contract(name="p", timezone="Asia/Tokyo")]
    event = one_cell(read, "completed_at", "14/09/2026 12:00 AM", contracts=contracts)
    assert event.completed_ms == ms("2026-09-14T00:00+09:00")


@pytest.mark.parametrize("cell", ["01/02/2026", "1.2.2026 10:00", "13/01/26"])
def test_a_day_and_month_that_could_be_swapped_are_neither_guessed_nor_skipped(read, cell):
    with pytest.raises(UserError, match=r"log:2: completed_at .* swapped: add --date-order"):
        one_cell(read, "completed_at", cell, skip_invalid=True)


def test_the_order_comes_from_the_option_or_from_a_row_that_proves_it(read):
    assert one_cell(read, "completed_at", "01/02/2026", date_order="mdy").completed_ms == ms("2026-01-02")
    events = read(HEADER + "p,a,01/02/2026,ok\np,b,13/02/2026,ok\n")
    assert [event.completed_ms for event in events] == [ms("2026-02-01"), ms("2026-02-13")]


@pytest.mark.parametrize(
    ("cell", "separator", "count"),
    [
        ("12.0", ",", 12),
        ("1,234,567", ",", 1_234_567),
        ("1,234.00", ",", 1234),
        ("5,000", ",", 5000),
        ("5.000", ";", 5000),
        ("1.234,0", ";", 1234),
        ("1\u00a0234", ";", 1234),
        ("1.2E+3", ",", 1200),
        ("0.000", ",", 0),
        ("NULL", ",", None),
        ("\\N", ",", None),
    ],
)
def test_spellings_of_a_count(read, cell, separator, count):
    assert one_cell(read, "rows_written", cell, separator).rows_written == count


@pytest.mark.parametrize(("cell", "flag"), [("TRUE", True), ("y", True), ("f", False), ("0", False)])
def test_spellings_of_a_flag(read, cell, flag):
    assert one_cell(read, "backfill", cell).backfill is flag


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("rows_written", "5.000", "could be 5 or 5000"),
        ("rows_written", "1.5", "not a whole number"),
        ("backfill", "maybe", "neither true nor false"),
        ("completed_ms", "1.78939E+12", "rounded by a spreadsheet"),
        ("completed_at", "2026-09-14 13:30 CST", "abbreviation"),
        ("completed_at", "13:30", "write it as"),
    ],
)
def test_a_doubtful_cell_is_named_with_its_cause(read, column, cell, cause):
    with pytest.raises(UserError, match=f"log:2: {column} .*{cause}"):
        one_cell(read, column, cell)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "p,c,2026-09-01,ok,1,234\n", "log:4: the row has more cells"),
        (CLEAN + 'p,c,2026-09-01,ok,"1\n' + ROWS, "log:4: .*quote left open"),
        (CLEAN + "x" * 70_000, "log:4: the line is over the limit"),
        ("pipeline,end\np,2026-09-01\n", "no column completed_ms .* --map"),
        ("pipeline,status,Status\n", "two columns named status"),
        ("a,b\n1,2\n", "no header row"),
        (b"PK\x03\x04", "save it as CSV"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot read"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_skipped_rows_are_counted_and_the_rest_are_read(read, notes):
    assert read(HEADER + "p,x,soon,ok,1\n" + ROWS + "p,y,2026-09-01,ok,many\n", skip_invalid=True) == EVENTS
    assert "log:5: rows_written 'many'" in notes[1]
    assert notes[-1] == "skipped 2 invalid rows"


def test_a_mapped_column_displaces_one_with_the_fields_own_name(read):
    text = "DAG,run_id,End Date,state,rows_written,status\n" + ROWS
    assert read(text, renamed={"dag": "pipeline", "end_date": "completed_at", "state": "status"}) == EVENTS


def test_a_mapping_that_matches_no_column_is_an_error(read):
    with pytest.raises(UserError, match="no file has: watermrk"):
        read(CLEAN, renamed={"watermrk": "max_event_time"})


pieces = st.sampled_from(
    [*',;"\n\r\t -:./+\0', "1", "13", "2026", "e9", "sep", "pm", "T", "Z", "²", "٣", "p,a,"]
)


@given(st.lists(pieces).map("".join), st.sampled_from(["completed_at", "completed_ms", "rows_written"]))
def test_any_text_in_a_table_gives_valid_events_or_a_message(read, text, column):
    try:
        events = read(f"pipeline,run_id,status,observed_ms,{column}\np,a,ok,1789392600000,{text}")
    except UserError as error:
        assert "log:" in str(error)
    else:
        assert events[0].pipeline == "p"
