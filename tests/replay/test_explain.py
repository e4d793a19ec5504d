import pytest

from tests.replay.harborlight import CONTRACTS, FILES, START, as_lines, json_of
from tests.support import on_call
from tests.support.on_call import run_at, write_contracts
from tests.support.processes import Tracker, freshness, now_ms
from tracker.model.times import DAY, HOUR, MINUTE

ON_CALL = (on_call.RUNS, "--contracts", on_call.SLAS, "--now", on_call.NOW)


def test_a_breach_is_traced_to_the_run_that_set_the_watermark_and_to_its_cause():
    text = " ".join(freshness("explain", "ml_features", *ON_CALL).stdout.split())
    assert "State breach (silent_success)" in text
    assert "The data is 1h 10m old, and its limit is 1h: run mlf-511 succeeded but wrote no rows." in text
    assert "Watermark 2026-01-01T16:50:00Z, set by run mlf-510" in text
    assert "slas.csv:5" in text


def test_a_healthy_partitioned_pipeline_shows_its_last_landing_and_what_is_due_next():
    hour = START + DAY + 5 * HOUR
    found = json_of("explain", "orders", *FILES, "--contracts", CONTRACTS, "--now", hour + MINUTE)
    assert (found["status"]["state"], found["alerts"]) == ("ok", [])
    assert (found["set_by"]["kind"], found["set_by"]["partition_start_ms"]) == ("landing", hour - HOUR)
    assert [(each["kind"], each["at_ms"]) for each in found["due"]] == [
        ("partition", hour + HOUR),
        ("breach", found["status"]["watermark_ms"] + 2 * HOUR),
    ]


def test_a_held_alert_says_why_and_an_alias_finds_the_pipeline(tmp_path):
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text(
        "defaults: {service_levels: {freshness: 1h}}\n"
        "pipelines: {raw: {}, mart: {upstream: [raw], aliases: [old_mart]}}"
    )
    log = as_lines([run_at(START, "raw"), run_at(START + MINUTE, "mart", max_event_time_ms=START)])
    found = json_of("explain", "old_mart", "-", "--contracts", contracts, "--now", START + DAY, stdin=log)
    assert (found["upstream"], found["alerts"][0]["held_by"]) == (["raw"], "upstream")
    assert "Its upstream raw is stale." in found["why"]


def test_a_running_tracker_explains_as_the_files_do(tmp_path):
    name, at = "db/schema.odd name?", now_ms()
    contracts = write_contracts(tmp_path, **{"db*": "1h"})
    runs = [run_at(at - 2000, name), run_at(at - 1000, name, status="failed")]
    with Tracker(tmp_path, contracts) as tracker:
        tracker.post(runs)
        live = json_of("explain", name, "--url", tracker.url)
        missing = freshness("explain", "other", "--url", tracker.url)
    filed = json_of(
        "explain", name, "-", "--contracts", contracts, "--now", live["now_ms"], stdin=as_lines(runs)
    )
    assert live == filed
    assert live["set_by"]["run_id"] == runs[0]["run_id"]
    assert missing.returncode == 2
    assert "other" in missing.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("ml_feature", *ON_CALL), "the nearest is 'ml_features'"),
        (("ml_features", on_call.RUNS), "FILES need --contracts"),
        (("ml_features",), "give exactly one of FILES, --url"),
    ],
)
def test_bad_usage_is_refused(arguments, complaint):
    result = freshness("explain", *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr
