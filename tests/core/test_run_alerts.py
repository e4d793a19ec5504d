from tests.support.timeline import DAY, HOUR, Story, contract, landing, run, seen

LOOSE = contract("freshness: 300d")


def test_silent_successes_in_a_row_share_an_episode_that_the_next_rows_resolve():
    story = Story(LOOSE)
    story.send(
        run(1, rows=0), run(2, status="failed"), run(3, rows=0), run(4, rows=None), run(5), run(6, rows=0)
    )
    alerts = story.alerts()
    assert story.told() == [("firing", 1), ("firing", 3), ("resolved", 5), ("firing", 6)]
    assert [alert.details["run_id"] for alert in alerts[:2]] == ["r1", "r3"]
    assert [alert.episode == alerts[0].episode for alert in alerts] == [True, True, True, False]


def test_an_episode_pages_once_when_its_severity_is_raised():
    story = Story(contract("freshness: 1d", severity="{silent_success: page}"))
    story.send(run(1, rows=0), run(2, rows=0))
    assert [alert.page for alert in story.alerts()] == [True, False]


def test_a_repeated_silent_success_is_told_and_counted_once():
    story = Story(LOOSE)
    story.send(run(1, rows=0), run(1, rows=0))
    assert (len(story.alerts()), story.status().silent_success_runs) == (1, 1)


def test_a_late_silent_success_that_a_later_run_made_up_for_resolves_at_once():
    story = Story(LOOSE)
    story.send(run(2))
    story.send(run(1.5, rows=0), at=2)
    assert story.told() == [("firing", 1.5), ("resolved", 2)]


def test_a_late_run_with_rows_does_not_resolve_a_newer_silent_success():
    story = Story(LOOSE)
    story.send(run(2, rows=0), run(1.5), at=2)
    assert story.told() == [("firing", 2)]


def test_an_episode_with_no_good_event_ends_by_leaving_the_window():
    story = Story(LOOSE)
    story.send(run(1, data=1, rows=0))
    assert story.until(31 * DAY).told() == [("firing", 1), ("resolved", 30 * DAY + 1)]


def test_the_row_band_holds_per_run():
    story = Story(contract("row_count: {min_rows: 10, max_rows: 20}"))
    story.send(run(1, rows=10), run(2, rows=9), run(3, rows=21), run(4, rows=None), run(5, rows=20))
    assert story.told("row_count") == [("firing", 2), ("resolved", 5)]


def test_with_a_check_field_a_day_is_judged_once_it_is_past_reprocessing():
    story = Story(contract("row_count: {min_rows: 100, check_field: day, skip_reprocess_days: 2}"))
    story.send(landing(0, 1, rows=1), landing(DAY, DAY + 9, rows=10), landing(DAY + HOUR, DAY + 70, rows=50))
    story.send(landing(2 * DAY, 2 * DAY + 9, rows=10), landing(DAY, 3 * DAY, rows=50))
    story.send(landing(3 * DAY, 3 * DAY + 9, rows=500))
    assert story.until(6 * DAY + 5).told() == [("firing", 5 * DAY), ("resolved", 6 * DAY)]


def test_availability_waits_for_ten_runs_and_recovers_as_failures_leave_the_window():
    story = Story(contract("availability: 0.95"))
    story.send(run(1, status="failed"), *(run(at) for at in range(2, 10)))
    assert story.alerts() == []
    story.send(run(10), run(11))
    assert story.until(31 * DAY).told() == [("firing", 10), ("resolved", 30 * DAY + 1)]


RESTORED = contract("freshness: 300d", probe="{restore: {command: [check], every: 1d, timeout: 9m}}")


def test_a_restore_test_that_fails_or_does_not_report_counts_against_durability():
    story = Story(RESTORED)
    story.send(
        seen(0, check="restore"), seen(DAY, check="restore", error="exit 1"), seen(2 * DAY, check="restore")
    )
    story.until(4 * DAY + 11)
    assert story.told() == [("firing", DAY), ("resolved", 2 * DAY), ("firing", 3 * DAY + 10)]
    assert story.sli("durability") == (2, 5)


def test_a_failing_tracer_is_one_ticket_and_holds_the_breaches_that_it_causes():
    story = Story(contract("freshness: 5m"))
    for at in range(12):
        error = "refused" if at else None
        story.send(seen(at, check="tracer", name="t", error=error), seen(at, data=0, source_stalled=at > 0))
    assert [(a.type, a.severity, a.held_by) for a in story.alerts()] == [
        ("tracer_failing", "ticket", None),
        ("breach", "page", "upstream"),
    ]
    assert "t" not in story.engine.pipelines
    assert story.until(17).pages() == [("p", "breach", 5)], "the excuse lapses when the probe falls silent"
