import pytest

from tests.support.timeline import DAY, HOUR, Story, contract, ms, run, seen
from tracker.formats.native import decode_events

HOURLY = contract("freshness: 60m")
MILLISECOND = 1 / 60_000


def test_a_breach_needs_an_age_strictly_above_the_threshold_and_no_event():
    story = Story(HOURLY)
    story.send(run(5, data=0))
    assert story.until(60).alerts() == []
    assert story.until(60 + MILLISECOND).pages() == [("p", "breach", 60)]


def test_max_age_minutes_compares_whole_minutes():
    story = Story(contract("freshness: {max_age_minutes: 5}"))
    story.send(run(0, data=0))
    assert story.until(6 - MILLISECOND).alerts() == []
    assert story.until(6).told() == [("firing", 6)]


def test_an_event_at_the_instant_of_a_timer_comes_first():
    story = Story(contract("freshness: {max_age_minutes: 5}"))
    story.send(run(0, data=0), run(6, data=6))
    assert story.alerts() == []


def test_one_episode_fires_once_and_resolves_when_the_age_is_back_within_the_threshold():
    story = Story(HOURLY)
    story.send(run(0, data=0), run(100, data=10), run(200, data=190))
    assert story.told() == [("firing", 60), ("resolved", 200)]
    assert len({alert.episode for alert in story.alerts()}) == 1
    assert story.sli("age") == (60, 200)


def test_a_watermark_with_an_offset_is_aged_by_its_instant():
    story = Story(HOURLY, start=180)
    line = b'{"pipeline":"p","run_id":1,"status":"OK","completed_at":"2026-09-07T03:00:00Z",'
    line += b'"max_event_time":"2026-09-07T10:00:00+09:00"}'
    story.send(*decode_events([line], story.contracts.zone_of).events)
    assert (story.status().data_age_minutes, story.status().in_breach) == (120, True)


def test_a_pipeline_that_never_reports_breaches_once_its_threshold_has_passed():
    story = Story(HOURLY, start=12 * HOUR)
    assert story.until(13 * HOUR).alerts() == []
    assert [(a.cause, a.at_ms) for a in story.until(20 * HOUR).alerts()] == [("no_data", ms(13 * HOUR))]
    assert (story.status().state, story.status().data_age_minutes) == ("no_data", None)


def test_a_pipeline_without_a_contract_never_breaches_and_its_alerts_are_info():
    story = Story(HOURLY)
    story.send(run(1, data=1, rows=0, name="other"))
    assert [(a.type, a.severity) for a in story.until(DAY).alerts(pipeline="other")] == [
        ("silent_success", "info")
    ]


def test_a_pattern_covers_pipelines_as_they_appear_and_an_exact_name_wins():
    story = Story(
        "pipelines: {'raw_*': {service_levels: {freshness: 1h}}, raw_b: {service_levels: {freshness: 2h}}}"
    )
    story.send(run(0, data=0, name="raw_a"), run(0, data=0, name="raw_b"))
    assert story.until(DAY).pages() == [("raw_a", "breach", 60), ("raw_b", "breach", 120)]


def test_a_warning_comes_first_as_a_ticket():
    story = Story(contract("freshness: {threshold: 60m, warn: 45m}"))
    story.send(run(0, data=0), run(50, data=50))
    assert story.told("warning", severity="ticket") == [("firing", 45), ("resolved", 50)]
    assert story.pages() == []


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([], "no_runs"),
        ([run(30, status="failed")], "runs_failing"),
        ([run(30, data=30, rows=0)], "silent_success"),
        ([run(30, data=0)], "watermark_stalled"),
        ([run(30)], "watermark_stalled"),
    ],
)
def test_a_breach_names_its_cause(events, cause):
    story = Story(HOURLY)
    story.send(run(1, data=0), *events)
    assert [alert.cause for alert in story.until(90).alerts("breach")] == [cause]


def test_a_failing_probe_is_the_cause_and_never_counts_as_fresh():
    story = Story(
        contract("freshness: {threshold: 60m, field: at}", probe="{sql: {url: 'sqlite://', table: t}}")
    )
    story.send(seen(0, data=0), seen(59, data=59, error="timed out"))
    assert [alert.cause for alert in story.until(61).alerts(page=True)] == ["probe_failing"]


def test_weekday_loads_are_quiet_from_friday_until_mondays_deadline():
    story = Story(contract("freshness: 26h", calendar="{days: [mon, tue, wed, thu, fri]}"), start=4 * DAY)
    story.send(run(4 * DAY + 9 * HOUR, data=4 * DAY + 9 * HOUR))
    assert story.until(7 * DAY + 11 * HOUR).alerts() == []
    assert story.status().data_age_minutes == 3 * DAY + 2 * HOUR
    assert story.until(8 * DAY).pages() == [("p", "breach", 7 * DAY + 11 * HOUR)]


DUE_AT_NINE = contract("freshness: {threshold: 6h, due: '0 9 * * *'}", owner="ann")


def test_with_due_a_retry_before_the_moment_prevents_the_breach():
    story = Story(DUE_AT_NINE, start=-17 * HOUR)
    story.send(run(-17 * HOUR, data=-17 * HOUR), run(7 * HOUR, status="failed"), run(450, data=7 * HOUR))
    assert story.until(DAY).alerts() == []


def test_with_due_and_no_retry_one_breach_names_the_failed_run():
    story = Story(DUE_AT_NINE, start=-17 * HOUR)
    story.send(run(-17 * HOUR, data=-17 * HOUR), run(7 * HOUR, status="failed", id="nightly-7"))
    (alert,) = story.until(3 * DAY).alerts()
    assert (alert.at_ms, alert.details["run_id"]) == (ms(9 * HOUR), "nightly-7")
    assert "nightly-7 failed" in alert.summary


def test_a_reload_before_the_deadline_does_not_lose_it():
    story = Story(DUE_AT_NINE)
    story.until(8.5 * HOUR).reload(DUE_AT_NINE.replace("ann", "data-platform"))
    assert [(a.at_ms, a.owner) for a in story.until(9 * HOUR).alerts()] == [(ms(9 * HOUR), "data-platform")]


def test_redelivery_and_a_restart_leave_one_breach():
    story = Story(HOURLY)
    story.send(run(0, data=0))
    story.until(70).restart()
    story.send(run(0, data=0), at=71)
    assert story.until(200).told() == [("firing", 60)]


def test_removing_the_contract_resolves_the_breach_to_its_owner():
    story = Story(contract("freshness: 60m", owner="ann"))
    story.send(run(0, data=0))
    story.until(70).reload("pipelines: {q: {owner: bo}}")
    assert story.told(owner="ann") == [("firing", 60), ("resolved", 70)]
    assert story.status().state == "no_contract"


def test_loosening_and_tightening_again_gives_a_new_episode_with_new_ids():
    story = Story(HOURLY)
    story.send(run(0, data=0))
    story.until(70).reload(contract("freshness: 2h"))
    story.until(80).reload(HOURLY)
    assert len(story.until(90).pages()) == 2
    assert len({alert.id for alert in story.alerts()}) == len(story.alerts())
