from operator import attrgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.timeline import DAY, HOUR, MemoryArchive, Story, contract, landing, ms, run
from tracker.core import timeline
from tracker.core.state import RunRow

steps = st.one_of(
    st.tuples(st.just("put"), st.integers(1, 60), st.sampled_from("abc")),
    st.tuples(st.just("put"), st.integers(1, 60), st.just("a")),
    st.tuples(st.just("flush"), st.booleans()),
    st.tuples(st.just("append"), st.integers(1, 5)),
    st.tuples(st.just("drop"), st.integers(1, 20)),
)


@given(st.lists(steps, min_size=30, max_size=120), st.integers(0, 61))
def test_a_timeline_behaves_as_a_sorted_list(script, probe):
    limits, timeline.TAIL_ROWS, timeline.BLOCK_ROWS = (timeline.TAIL_ROWS, timeline.BLOCK_ROWS), 2, 4
    try:
        archive, expected, identity = MemoryArchive(), set(), attrgetter("at_ms", "run_id")
        rows = timeline.Timeline([], RunRow, b"r\0", archive)
        for action, *arguments in script:
            if action == "put":
                changed, _ = rows.put(
                    RunRow(arguments[0], 0, arguments[1], 0, None), identity, lambda *_: False
                )
                assert changed == (tuple(arguments) not in expected)
                expected.add(tuple(arguments))
            elif action == "append":
                newest = max(expected, default=(0,))[0]
                later = [(newest + step + 1, "a") for step in range(arguments[0])]
                packed = [timeline.encode(RunRow(at, 0, run_id, 0, None)) for at, run_id in later]
                rows.append_packed(bytearray(b"".join(packed)), len(packed), len(packed[-1]))
                expected.update(later)
            elif action == "drop":
                dropped = list(map(identity, rows.drop_before(arguments[0])))
                assert dropped == sorted(each for each in expected if each[0] < arguments[0])
                expected -= set(dropped)
            else:
                rows.flush(records := {})
                assert list(map(identity, rows.since())) == sorted(expected), "readable during a checkpoint"
                restarted = timeline.Timeline(list(rows.tail), RunRow, b"r\0", archive)
                archive.write(records)
                rows.stored()
                rows = restarted if arguments[0] else rows
            ordered = sorted(expected)
            assert list(map(identity, rows.since(probe))) == [each for each in ordered if each[0] >= probe]
            assert (
                list(map(identity, rows.before(probe))) == [each for each in ordered if each[0] < probe][::-1]
            )
            assert list(map(identity, rows.at(probe))) == [each for each in ordered if each[0] == probe]
    finally:
        timeline.TAIL_ROWS, timeline.BLOCK_ROWS = limits


def live_through(story, days):
    for hour in range(days.start * 24, days.stop * 24):
        story.send(run(hour * HOUR + 40, data=hour * HOUR), landing(hour * HOUR, hour * HOUR + 50))
        if hour % 24 == 0:
            story.checkpoint()
    story.checkpoint()
    return sum(map(len, story.archives[0].records.values()))


def test_stored_history_levels_off_past_the_retention_window():
    story = Story(contract("freshness: 3h, partitions: {every: hour, window: 1d}"), retention_ms=1)
    sizes = [live_through(story, range(day, day + 10)) for day in range(0, 40, 10)]
    assert max(sizes) < 1.3 * min(sizes)
    assert (story.sli("combined"), story.alerts()) == ((24, 24), [])


def test_a_checkpoint_writes_what_changed_and_not_a_whole_history():
    story = Story(contract("freshness: 3h, partitions: {every: hour}"))
    stored = live_through(story, range(20))
    story.send(run(20 * DAY, data=20 * DAY))
    assert sum(map(len, story.engine.collect()[0].records.values())) < stored / 20


def test_the_watermark_outlives_the_history():
    story = Story(contract("availability: 0.5"))
    story.send(run(1, data=1))
    story.until(200 * DAY).restart()
    story.send(run(200 * DAY, data=200 * DAY), run(200 * DAY, data=200 * DAY, status="failed"))
    assert story.watermark() == 1


@pytest.mark.parametrize("hours", [17, 40, 700])
def test_a_restart_right_after_history_was_packed_holds_each_row_once(hours):
    story = Story(contract("partitions: {every: hour, grace: 30m, window: 30d}"))
    story.send(*(landing(hour * HOUR, hour * HOUR + 70) for hour in range(hours)))
    story.until(hours * HOUR + 45).restart()
    pipeline = story.engine.pipelines["p"]
    starts = [ms(hour * HOUR) for hour in range(hours)]
    for history in (pipeline.landings, pipeline.verdicts):
        assert [row.at_ms for row in history.since()] == starts
        assert [row.at_ms for row in history.before()] == starts[::-1]
    assert story.until(hours * HOUR + 31 * DAY).sli("combined") == (0, 720)
