from datetime import UTC, datetime
from fractions import Fraction

import pytest

from tests.support.timeline import DAY, HOUR, Story, landing, run, seen
from tracker.formats.contracts import parse_contracts
from tracker.model.errors import UserError
from tracker.model.events import MAX_COUNT, Landing
from tracker.model.times import MINUTE, to_ms
from tracker.replay.suggest.passes import suggest_contracts


def suggested(events, **settings):
    text = suggest_contracts([list(events)], **settings)
    return parse_contracts(text).named["p"], text


def daily(days, **fields):
    return [run(day * DAY + HOUR, day * DAY, **{"rows": 1000, **fields}) for day in days]


def test_an_outage_is_counted_as_a_page_and_does_not_become_the_promise():
    contract, text = suggested(daily(day for day in range(14) if day != 5))
    assert 25 * HOUR < contract.freshness.threshold_ms / MINUTE < 30 * HOUR
    assert "usually 1d apart. This contract would have caused 1 page." in text


def test_the_pages_shown_are_those_that_a_live_tracker_sends():
    late = {100, 101, 102, 400, 600, 601}
    events = [landing(h * HOUR, h * HOUR + (250 if h in late else 70)) for h in range(720)]
    _, text = suggested(events)
    story = Story(text, start=70)
    story.send(*sorted(events, key=lambda event: event.landed_ms))
    breaches, burns = (len(story.alerts(kind, page=True)) for kind in ("breach", "burn_rate"))
    assert (breaches, burns) == (3, 2)
    assert "would have caused 5 pages." in text
    assert "713 of 719 on time; 0 pages, 6 tickets" in text


def test_order_and_repetition_change_nothing():
    events = daily(range(30)) + [landing(d * DAY, d * DAY + 500, name="q") for d in range(30)]
    assert suggested(events * 2)[1] == suggested(reversed(events))[1]


def test_weekday_loads_get_a_calendar_and_no_weekend_threshold():
    contract, text = suggested(daily(day for day in range(35) if day % 7 < 5))
    assert contract.calendar.days == set(range(5))
    assert contract.freshness.threshold_ms / MINUTE < 30 * HOUR
    assert "caused 0 pages" in text


def test_the_row_band_leaves_out_a_spike():
    contract, text = suggested([*daily(range(29)), *daily([29], rows=9000)])
    assert (contract.row_band.min_rows, contract.row_band.max_rows) == (670, 1500)
    assert "max_rows: 1500}  # 0 pages, 1 ticket" in text


@pytest.mark.parametrize(("is_empty", "allowed"), [(lambda h: h % 24 < 4, True), (lambda h: h > 300, False)])
def test_empty_loads_are_allowed_only_as_a_habit(is_empty, allowed):
    events = [run(h * HOUR, h * HOUR, rows=0 if is_empty(h) else 50) for h in range(720)]
    assert suggested(events)[0].row_band.allow_empty is allowed


@pytest.mark.parametrize(
    ("step", "offset", "every"),
    [
        (HOUR, 0, HOUR * MINUTE),
        (HOUR, 15, "15 * * * *"),
        (90, 0, 90 * MINUTE),
        (6 * HOUR, HOUR, "0 1-23/6 * * *"),
        (DAY, 0, DAY * MINUTE),
        (DAY, 8 * HOUR, "0 8 * * *"),
        (7 * DAY, 0, 7 * DAY * MINUTE),
        (7 * DAY, 6 * DAY, "0 0 * * 0"),
    ],
)
def test_a_schedule_is_found_that_every_partition_keeps(step, offset, every):
    contract, text = suggested(landing(n * step + offset, (n + 1) * step + offset + 20) for n in range(200))
    assert contract.partitions.every == every
    assert "199 of 199 on time" in text
    assert "caused 0 pages" in text


def test_monthly_partitions():
    starts = [to_ms(datetime(2024 + month // 12, month % 12 + 1, 1, tzinfo=UTC)) for month in range(24)]
    contract, text = suggested(Landing("p", start, start + 33 * DAY * MINUTE) for start in starts)
    assert (contract.partitions.every, contract.partitions.target) == ("0 0 1 * *", None)
    assert "No target" in text


def test_a_deadline_is_local_time_and_counts_working_days():
    workdays = [day for day in range(35) if day % 7 < 5]
    events = [landing(d * DAY - 9 * HOUR, (d + (3 if d % 7 == 4 else 1)) * DAY - 140) for d in workdays]
    promise = suggested(events, timezone="Asia/Tokyo")[0].partitions
    assert (promise.due_at_ms / MINUTE, promise.due_day) == (6 * HOUR + 45, 1)


@pytest.mark.parametrize(("one_bad_in", "target"), [(1000, "0.995"), (50, "0.95"), (5, None)])
def test_the_target_is_one_that_the_history_meets_with_room_to_spare(one_bad_in, target):
    events = [landing(h * HOUR, h * HOUR + 70, reconciled=(h + 1) % one_bad_in > 0) for h in range(720)]
    assert suggested(events)[0].partitions.target == (target and Fraction(target))


@pytest.mark.parametrize(
    "starts",
    [[h * HOUR for h in range(720) if 8 <= h % 24 < 18], [h * HOUR + h * h % 7 for h in range(300)]],
    ids=["office hours", "no grid"],
)
def test_partitions_that_fit_no_schedule_get_a_threshold_that_holds(starts):
    contract, text = suggested(landing(start, start + 130) for start in starts)
    assert (contract.partitions, "No partitions" in text, "caused 0 pages" in text) == (None, True, True)


def test_availability_rests_on_the_failed_runs():
    events = [run(h * HOUR, h * HOUR, status="success" if h % 100 else "failed") for h in range(1, 721)]
    contract, text = suggested(events)
    assert (contract.availability, "713 of 720 runs succeeded" in text) == (Fraction("0.98"), True)


def test_observations_give_a_threshold():
    contract, _ = suggested(seen(n * 10, n // 6 * HOUR) for n in range(1500))
    assert contract.freshness.threshold_ms == 70 * MINUTE


@pytest.mark.parametrize("data", [lambda day: None, lambda day: (day - 900) * DAY], ids=["none", "ancient"])
def test_completion_times_never_stand_in_for_event_times(data):
    contract, text = suggested(run(day * DAY, data(day)) for day in range(30))
    assert (contract.freshness.threshold_ms, "No threshold" in text) == (None, True)


def test_placeholder_counts_give_no_band():
    assert suggested(daily(range(30), rows=MAX_COUNT))[0].row_band.min_rows is None


def test_a_newcomer_is_not_blamed_for_the_time_before_it_and_a_leaver_is_pointed_out():
    _, text = suggested(daily(range(30, 60)) + daily(range(30), name="old"))
    _, old, new = text.split("\n\n")
    assert ("caused 1 page" in old, "Is it retired?" in old) == (True, True)
    assert ("caused 0 pages" in new, "retired" in new) == (True, False)


def test_a_short_history_is_left_out_with_its_reason():
    notes = []
    _, text = suggested(daily(range(12)) + daily(range(9, 12), name="new"), note=notes.append)
    assert '# No contract for "new".\n  # The history is too short: 3 updates in 2d.' in text
    assert notes == ["no contract for 1 pipeline; the file's comments say why"]
    with pytest.raises(UserError, match="supports no contract"):
        suggested(daily(range(3)))
