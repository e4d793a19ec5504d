from tests.support.timeline import DAY, Story, contract, landing, run, seen

HOURLY = contract("freshness: 60m")


def test_the_run_that_completed_last_sets_the_watermark_whatever_arrived_last():
    story = Story(HOURLY)
    story.send(run(20, data=15), run(10, data=9), at=20)
    assert story.watermark() == 15


def test_of_runs_that_completed_together_the_higher_watermark_wins():
    story = Story(HOURLY)
    story.send(run(10, data=9, id="a"), run(10, data=5, id="b"))
    assert story.watermark() == 9


def test_failed_empty_backfill_and_timeless_runs_leave_it():
    story = Story(HOURLY)
    story.send(
        run(1, data=1), run(2, 2, status="failed"), run(3, 3, rows=0), run(4, 4, backfill=True), run(5)
    )
    assert story.watermark() == 1


def test_an_unknown_row_count_is_not_zero():
    story = Story(HOURLY)
    story.send(run(1, data=1), run(2, data=2, rows=None))
    assert (story.watermark(), story.alerts()) == (2, [])


def test_empty_runs_alone_supply_one_watermark_and_do_not_keep_it_fresh():
    story = Story(HOURLY)
    story.send(*(run(at, data=at, rows=0) for at in range(10, 100, 10)))
    assert story.watermark() == 10
    assert [alert.cause for alert in story.alerts("breach")] == ["silent_success"]


def test_allow_empty_moves_it_and_counts_without_alerting():
    story = Story(contract("freshness: 60m, row_count: {allow_empty: true}"))
    story.send(run(1, data=1), run(2, data=2, rows=0))
    assert (story.watermark(), story.status().silent_success_runs, story.alerts()) == (2, 1, [])


def test_a_failed_twin_takes_back_the_watermark_of_its_run():
    story = Story(HOURLY)
    story.send(run(10, data=9), run(20, data=19), run(20, data=19, status="failed"))
    assert (story.watermark(), story.sli("availability")) == (9, (1, 2))


def test_a_regression_is_held_until_the_highest_watermark_is_stale_too():
    story = Story(HOURLY, start=100)
    story.send(run(100, data=100), run(110, data=0))
    assert [(a.cause, a.held_by) for a in story.until(160).alerts()] == [
        ("watermark_regressed", "regression")
    ]
    assert story.until(161).pages() == [("p", "breach", 110)]


def test_watermark_highest_ignores_a_run_over_an_older_window():
    story = Story(contract("freshness: {threshold: 60m, watermark: highest}"), start=100)
    story.send(run(100, data=100), run(110, data=0))
    assert (story.watermark(), story.alerts()) == (100, [])


def test_with_a_probe_only_observations_count():
    story = Story(
        contract("freshness: {threshold: 60m, field: at}", probe="{sql: {url: 'sqlite://', table: t}}")
    )
    story.send(seen(5, data=4), run(50, data=50), landing(0, 55))
    assert (story.watermark(), story.sli("availability")) == (4, (1, 1))


def test_a_run_after_an_observation_can_be_a_step_back():
    story = Story(HOURLY, start=200)
    story.send(run(200, data=150), seen(201, data=200), run(215, data=151))
    assert story.told("breach") == [("firing", 215)]


def test_landings_raise_it_to_the_partition_end_capped_at_the_landing_time():
    story = Story(contract("partitions: {every: hour}"))
    story.send(landing(0, 50))
    assert story.watermark() == 50
    story.send(landing(60, 130), landing(120, 135, rows=0))
    assert story.watermark() == 120


def test_an_event_time_in_2099_is_not_believed_and_the_pipeline_still_breaches_on_time():
    story = Story(HOURLY)
    story.send(run(1, data=1), run(2, data=73 * 365 * DAY))
    assert story.until(62).told() == [("firing", 2), ("firing", 61)]
    story.send(run(70, data=75))
    assert story.told("bad_watermark") == [("firing", 2), ("resolved", 70)]


def test_a_completion_over_five_minutes_after_arrival_is_refused():
    story = Story(HOURLY)
    assert story.send(run(15, data=10), at=10) == []
    (reason,) = story.send(run(15.1, data=15), at=10)
    assert "after its arrival" in reason
    assert story.watermark() == 10


def test_a_run_from_before_the_retention_window_sets_the_watermark_and_changes_no_count():
    story = Story(HOURLY, start=100 * DAY)
    story.send(run(1, data=1, rows=0), run(2, data=2), at=100 * DAY)
    assert (story.watermark(), story.status().silent_success_runs, story.sli("availability")) == (
        2,
        0,
        (0, 0),
    )


def test_a_name_with_control_characters_is_refused():
    assert "control characters" in Story(HOURLY).send(run(1, name="a\0b"))[0]
