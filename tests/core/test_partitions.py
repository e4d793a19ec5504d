from datetime import datetime

import pytest

from tests.support.timeline import DAY, HOUR, Story, contract, landing, ms
from tracker.core.schedule import schedule_of
from tracker.core.views import budget_of
from tracker.formats.contracts import parse_contracts
from tracker.model.times import format_time, to_ms


def hourly(more=""):
    return contract(f"partitions: {{every: hour, {more}}}")


def daily(more="", **keys):
    return contract(f"partitions: {{every: day, {more}}}", **keys)


def on_time(hours):
    return [landing(hour * HOUR, hour * HOUR + 50) for hour in hours]


def test_daily_data_due_at_one_alerts_just_after_one_though_every_topic_is_silent():
    story = Story(daily("due_at: '01:00', since: 2026-09-07"))
    assert story.until(60.9).alerts() == []
    assert story.until(61).pages() == [("p", "partition_late", 60)]


def test_yesterdays_partition_does_not_stand_in_for_todays():
    story = Story(daily("due_at: '07:00'"))
    story.send(landing(0, 6 * HOUR))
    (alert,) = story.until(DAY + 8 * HOUR).alerts()
    assert "2026-09-08" in alert.summary


def test_a_partition_that_lands_hours_early_is_good():
    story = Story(daily("due_at: '11:00'"))
    story.send(landing(0, 6 * HOUR + 4))
    assert (story.until(12 * HOUR).sli("combined"), story.alerts()) == ((1, 1), [])


def test_landing_at_the_deadline_is_on_time_even_if_the_report_takes_a_moment():
    story = Story(hourly())
    story.send(landing(0, 50))
    story.send(landing(60, 120), at=120.9)
    assert (story.until(125).sli("freshness"), story.alerts()) == ((2, 2), [])


def test_a_report_that_comes_too_late_revises_the_sli_and_resolves_what_it_disproves():
    story = Story(hourly("target: 0.99"))
    story.send(landing(0, 50))
    story.until(125).send(landing(60, 110), at=125)
    assert story.sli("combined") == (2, 2)
    assert story.told("partition_late") == [("firing", 120), ("resolved", 120)]
    assert story.told("burn_rate") == [("firing", 120), ("resolved", 120)]


def test_a_repair_before_the_deadline_makes_a_partition_good():
    story = Story(hourly())
    story.send(landing(0, 40, reconciled=False), landing(0, 50, reconciled=True))
    assert (story.until(65).sli("correctness"), story.alerts()) == ((1, 1), [])


def test_a_backfill_after_the_deadline_resolves_the_alert_and_leaves_the_sli():
    story = Story(hourly("shards: 3"))
    story.send(landing(0, 40, shard_count=2), landing(0, 90, shard_count=3, backfill=True))
    assert story.told("partition_incomplete") == [("firing", 60), ("resolved", 90)]
    assert story.sli("coverage") == (0, 1)


def test_a_bad_version_after_the_deadline_makes_a_good_partition_bad():
    story = Story(hourly())
    story.send(landing(0, 40), landing(0, 90, reconciled=False))
    assert (story.told("partition_incorrect"), story.sli("combined")) == ([("firing", 90)], (0, 1))


def test_volume_is_held_against_a_baseline_that_adds_no_partition():
    story = Story(hourly("min_volume_ratio: 0.9"))
    story.send(*(landing(-7 * DAY + h * HOUR, 1, rows=100, backfill=True) for h in (0, 1)))
    story.send(landing(0, 50, rows=90), landing(60, 110, rows=89), landing(120, 170, rows=1))
    assert story.until(185).sli("coverage") == (2, 3)


def test_an_initial_load_is_not_a_month_of_late_partitions():
    story = Story(daily("due_at: '07:00'"))
    story.send(*(landing(-day * DAY, 8 * HOUR) for day in range(30)))
    assert story.until(9 * HOUR).sli("freshness") == (0, 1)


def test_fridays_partition_with_due_day_one_is_due_on_monday():
    story = Story(daily("due_at: '07:00', due_day: 1", calendar="{days: [mon, tue, wed, thu, fri]}"))
    story.send(landing(3 * DAY, 4 * DAY + 6 * HOUR))
    assert story.until(8 * DAY).told() == [("firing", 7 * DAY + 7 * HOUR)]


def test_without_a_target_the_first_bad_partition_of_each_incident_pages():
    story = Story(hourly())
    story.send(*on_time(hour for hour in range(40) if hour not in (1, 2, 14, 27)))
    assert story.pages() == [("p", "partition_late", 2 * HOUR), ("p", "partition_late", 28 * HOUR)]


def test_one_bad_partition_at_99_percent_with_min_bad_2_spends_budget_and_pages_nobody():
    story = Story(hourly("target: 0.99, min_bad: 2"))
    story.send(*on_time(hour for hour in range(30) if hour != 5))
    budget = budget_of(story.engine.pipelines["p"], story.engine.clock.now)
    assert (round(1 - budget["remaining_ratio"], 3), story.pages()) == (0.139, [])


def test_the_budget_is_exhausted_above_its_allowance_and_returns_with_the_window():
    story = Story(hourly("target: 0.9, window: 20h"))
    story.send(*on_time(hour for hour in range(30) if hour not in (1, 2, 3)))
    assert story.told("budget_exhausted") == [("firing", 4 * HOUR), ("resolved", 22 * HOUR)]


def test_a_burn_episode_lasts_at_least_twelve_partitions():
    story = Story(hourly("target: 0.97"))
    story.send(*on_time(hour for hour in range(20) if hour != 1))
    assert story.told("burn_rate") == [("firing", 2 * HOUR), ("resolved", 14 * HOUR)]


def test_loosening_a_contract_leaves_past_verdicts():
    story = Story(hourly())
    story.send(landing(0, 50), landing(60, 130))
    story.reload(hourly("grace: 30m"))
    story.send(landing(60, 130), landing(120, 190), at=190)
    assert story.until(215).sli("freshness") == (2, 3)


def test_a_new_schedule_expects_nothing_of_the_past():
    story = Story(daily())
    story.send(landing(0, 60), landing(DAY, DAY + 60))
    story.until(DAY + 15.5 * HOUR).reload(hourly())
    assert story.until(DAY + 16.5 * HOUR).told() == [("firing", DAY + 16 * HOUR)]


def test_a_longer_window_takes_older_verdicts_back_in():
    story = Story(hourly("window: 10h"))
    story.send(*on_time(range(30)))
    assert story.sli("combined") == (10, 10)
    story.reload(hourly("window: 20h"))
    assert story.sli("combined") == (20, 20)


def test_a_dead_pipeline_keeps_a_bounded_number_of_episodes_open():
    story = Story(contract("partitions: {every: 1m}"))
    story.send(landing(0, 0.5))
    assert len(story.until(DAY).engine.pipelines["p"].state.episodes) == 200
    assert story.alerts(severity="page", state="resolved") == []


@pytest.mark.parametrize(
    ("every", "day", "count"),
    [
        ("hour", "2026-03-29", 23),
        ("hour", "2026-10-25", 25),
        ("day", "2026-10-25", 1),
        ("6h", "2026-03-29", 4),
        ("'30 2 * * *'", "2026-03-29", 1),
        ("'30 2 * * *'", "2026-10-25", 1),
        ("'*/30 * * * *'", "2026-10-25", 50),
    ],
)
def test_a_day_with_a_clock_change_has_the_partitions_that_its_clock_shows(every, day, count):
    found = parse_contracts(contract(f"partitions: {{every: {every}}}", timezone="Europe/Berlin")).named["p"]
    schedule = schedule_of(found)
    noon = to_ms(datetime.fromisoformat(f"{day}T12:00Z"))
    two_days = 2 * (ms(DAY) - ms(0))
    starts = [each.start_ms for each in schedule.due_between(noon - two_days, noon + two_days)]
    zone = parse_contracts(contract("freshness: 1h", timezone="Europe/Berlin")).zone_of("p")
    assert sum(format_time(start, zone).startswith(day) for start in starts) == count
    assert all(schedule.containing(start + 1).start_ms == start for start in starts)


def test_no_partition_is_expected_on_a_public_holiday():
    christmas_eve = 108 * DAY
    story = Story(daily("due_at: '07:00'", calendar="{holidays: DE}"), start=christmas_eve)
    story.send(landing(christmas_eve, christmas_eve + 60))
    late = story.until(christmas_eve + 3.5 * DAY).alerts()
    assert [alert.details["partition"][:10] for alert in late] == ["2026-12-27"]
