import json
from pathlib import Path

import pytest

from tests.support.processes import freshness

EXAMPLES = Path(__file__).parents[2] / "examples"
LANDINGS = EXAMPLES / "harborlight" / "landings.jsonl"
AWKWARD = [
    *("a: b", "#x", '"', "'", "\\", "${HOME}", "null", "~", "123", "[a]", "{a}", "&a", "!t", "- a"),
    *("é日本😀", "{{ x }}", "x" * 512, "😀" * 512),
]
UNNAMEABLE = ["*", "a?", "<<", "x\n  evil: {service_levels: {freshness: 1s}}", "\x1b[31m", "a\u2028b"]


def suggest(folder, *args, **keywords):
    result = freshness("suggest", *args, **keywords)
    assert result.returncode == 0, result.stderr
    path = folder / "contracts.yaml"
    path.write_text(result.stdout)
    return path


def test_every_name_stays_text_and_the_file_passes_check(tmp_path):
    days = [f"2026-09-{day:02}T00:00:00Z" for day in range(1, 13)]
    events = "".join(
        json.dumps(
            {"pipeline": name, "run_id": day, "completed_at": day, "status": "success", "max_event_time": day}
        )
        + "\n"
        for day in days
        for name in AWKWARD + UNNAMEABLE
    )
    path = suggest(tmp_path, "-", "--skip-invalid", stdin=events)
    checked = json.loads(freshness("check", path, "--format", "json").stdout)
    assert sorted(row["pipeline"] for row in checked["contracts"]) == sorted(AWKWARD)
    assert '# No contract for "*".' in path.read_text()
    assert path.read_text().replace("\n", "").isprintable()


def test_topics_give_the_same_contracts_as_files(tmp_path, broker, app_id):
    kafka = ("--broker", broker, "--app-id", app_id)
    assert freshness("topics", "create", *kafka).returncode == 0
    assert freshness("send", LANDINGS, *kafka).returncode == 0
    from_topics = suggest(tmp_path, *kafka).read_text()
    assert "every: hour" in from_topics
    assert from_topics == suggest(tmp_path, LANDINGS).read_text()


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ((EXAMPLES / "on-call" / "runs.csv",), "too short"),
        ((LANDINGS, "--timezone", "Mars/Olympus"), "not an IANA time zone"),
        ((LANDINGS, "--since", "2030-01-01"), "no events in this time range"),
    ],
)
def test_bad_input_exits_2_and_prints_no_contracts(args, reason):
    result = freshness("suggest", *args)
    assert (result.returncode, result.stdout, reason in result.stderr) == (2, "", True)


def test_the_first_half_of_the_arrivals_log_gives_a_contract_that_holds_in_the_second(tmp_path, public):
    log, half, alerts = public / "arrivals" / "landings.csv", "2021-07-04", tmp_path / "alerts.jsonl"
    path = suggest(tmp_path, log, "--timezone", "Europe/Rome", "--until", half)
    assert 'due_at: "18:45"  # 475 of 482 on time; 7 pages' in path.read_text()
    report = freshness(
        "replay", log, "--contracts", path, "--since", half, "--alerts", alerts, "--format", "json"
    )
    good = json.loads(report.stdout)["pipelines"]["dpc_regions"]["overall"]["slis"]["combined"]
    assert (good["good"], good["total"]) == (473, 481)
    records = map(json.loads, alerts.read_text().splitlines())
    assert [each["type"] for each in records if each["page"]] == ["partition_late"] * 8
