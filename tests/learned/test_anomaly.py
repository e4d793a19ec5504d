from datetime import UTC, datetime
from random import Random

import pytest

from tests.support.timeline import DAY, HOUR, Story, contract, landing, minutes, ms, run
from tracker.model.events import MAX_COUNT
from tracker.model.times import to_ms

LEARNING = contract("freshness: 30d", learn="{anomaly: true}")
NEAR_1000 = (1000, 1020, 980, 1010, 990, 1030, 970)


def daily(rows, first=0):
    return [run(day * DAY + HOUR, day * DAY, count) for day, count in enumerate(rows, first)]


def after(events, contracts=LEARNING):
    story = Story(contracts)
    story.send(*events)
    return story


@pytest.mark.parametrize("weekday", range(7))
def test_seven_days_near_1000_rows_then_1250_is_an_anomaly(weekday):
    (alert,) = after(daily([*NEAR_1000, 1250], weekday)).alerts()
    assert (alert.type, alert.severity, alert.page) == ("anomaly", "info", False)
    assert (alert.at_ms, alert.details["rows"]) == (ms((weekday + 7) * DAY + HOUR), 1250)


def test_the_baseline_leaves_out_the_tested_value():
    alerts = [after(daily([*NEAR_1000, rows])).alerts()[0] for rows in (1, 1250, MAX_COUNT)]
    assert [alert.details["expected_rows"] for alert in alerts] == [1000] * 3


@pytest.mark.parametrize("learn", ["{}", "{at_risk: true}"])
def test_it_is_off_unless_asked_for(learn):
    story = after(daily([*NEAR_1000, 5000]), contract("freshness: 30d", learn=learn))
    assert story.until(12 * DAY).alerts() == []


def test_nothing_is_judged_in_the_first_week():
    assert after(daily([*NEAR_1000[:6], 5000])).alerts() == []


def test_a_volume_fault_is_one_episode_that_the_next_usual_load_resolves():
    story = after(daily([*NEAR_1000 * 3, 300, 310, 290, 1000]))
    assert story.told() == [("firing", 21 * DAY + HOUR), ("resolved", 24 * DAY + HOUR)]


def test_a_lasting_change_becomes_the_baseline():
    story = after(daily([*NEAR_1000 * 4, *[3000] * 35]))
    assert story.told()[0] == ("firing", 28 * DAY + HOUR)
    assert story.told()[-1][0] == "resolved"
    assert story.told()[-1][1] < 56 * DAY


def test_a_quiet_weekend_is_usual_and_the_same_volume_on_a_tuesday_is_not():
    story = after(daily([1000, 1020, 980, 1010, 990, 300, 310] * 4 + [1000, 300]))
    assert story.told() == [("firing", 29 * DAY + HOUR)]


def test_a_first_weekend_load_is_not_held_to_the_working_days():
    story = after(daily(NEAR_1000[:5]) + daily([*NEAR_1000[:5], 300], 7))
    assert story.alerts() == []


def test_steady_growth_is_usual():
    assert after(daily(round(1000 * 1.01**day) for day in range(60))).alerts() == []


def test_a_gap_opens_on_a_timer_and_the_next_update_resolves_it():
    story = after(daily(NEAR_1000 * 2))
    overdue = 14 * DAY + HOUR + DAY / 5
    assert story.until(overdue).alerts() == []
    assert story.until(overdue + 1).told() == [("firing", overdue)]
    story.send(run(14 * DAY + 9 * HOUR, 14 * DAY, 1000))
    assert story.told()[1:] == [("resolved", 14 * DAY + 9 * HOUR)]


@pytest.mark.parametrize("fields", [{"status": "failed"}, {"rows": 0}, {"backfill": True}])
def test_a_run_that_delivers_no_new_data_does_not_end_a_gap(fields):
    story = after([*daily(NEAR_1000 * 2), run(14 * DAY + HOUR, 14 * DAY, **fields)])
    assert [alert.details["measure"] for alert in story.until(15 * DAY).alerts("anomaly")] == ["gap"]


def test_nights_and_weekends_are_usual_gaps_and_a_missed_office_hour_is_not():
    hours = [h for h in range(22 * 24 + 12) if 8 <= h % 24 < 18 and h // 24 % 7 < 5]
    story = after(run(h * HOUR, h * HOUR, 500) for h in hours)
    assert story.until(23 * DAY).told() == [("firing", 22 * DAY + 12 * HOUR + 12)]


def test_landings_are_judged_as_runs_are():
    story = after(landing(d * DAY, d * DAY + 1500, rows) for d, rows in enumerate([*NEAR_1000, 1250]))
    assert "partition 2026-09-14T00:00:00Z has 1250 rows" in story.alerts("anomaly")[0].summary


@pytest.mark.parametrize("change", [datetime(2026, 10, 25, tzinfo=UTC), datetime(2027, 3, 28, tzinfo=UTC)])
def test_a_change_of_the_clocks_is_no_gap(change):
    first = minutes(to_ms(change)) - 10 * DAY
    story = Story(contract("freshness: 30d", learn="{anomaly: true}", timezone="Europe/Berlin"), start=first)
    story.send(*(landing(first + h * HOUR, first + h * HOUR + 65) for h in range(12 * 24)))
    assert story.alerts() == []


def test_a_load_just_after_midnight_may_hold_either_days_volume():
    dice = Random(1)
    starts = [h * HOUR + dice.uniform(-8, 2) for h in range(2, 42 * 24, 2)]
    story = after(run(at + 9, at, 300 if at // DAY % 7 > 4 else 1000) for at in starts)
    assert story.alerts() == []


def test_restarts_and_redelivery_change_no_record():
    events = daily([*NEAR_1000 * 2, 400, 410, 1000]) + daily(NEAR_1000, 19)
    steady, restarted = after(events), Story(LEARNING)
    for event in events:
        restarted.send(event)
        restarted.restart()
        restarted.send(event)
    assert [alert.details["measure"] for alert in steady.alerts()] == ["volume", "volume", "gap", "gap"]
    assert restarted.alerts() == steady.alerts()


def test_turning_it_on_learns_from_stored_history_and_turning_it_off_resolves():
    story = after(daily([*NEAR_1000, 5000, *NEAR_1000 * 2]), contract("freshness: 30d"))
    story.reload(LEARNING)
    story.send(*daily([5000], 22))
    story.reload(contract("freshness: 30d"))
    assert story.told(held_by=None) == [("firing", 22 * DAY + HOUR), ("resolved", 22 * DAY + HOUR)]
