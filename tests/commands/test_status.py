import json

from tests.support import on_call
from tests.support.processes import freshness


def status(*options, runs=on_call.RUNS, **keywords):
    return freshness("status", runs, "--contracts", on_call.SLAS, *options, **keywords)


def test_the_on_call_example_gives_its_table_and_exits_1():
    result = status("--now", on_call.NOW, "--format", "json")
    rows = json.loads(result.stdout)
    assert (result.returncode, on_call.table_of(rows)) == (1, on_call.TABLE)
    assert [row["cause"] for row in rows[:2]] == ["silent_success", "runs_failing"]


def test_events_after_now_are_ignored_and_options_come_from_the_environment():
    result = status(env={"FRESHNESS_NOW": "2026-01-01T17:00:00Z", "FRESHNESS_FORMAT": "json"})
    rows = {row["pipeline"]: row for row in json.loads(result.stdout)}
    assert (rows["ml_features"]["data_age_minutes"], rows["ml_features"]["silent_success_runs"]) == (10, 1)
    assert (rows["fraud_scoring"]["state"], rows["fraud_scoring"]["data_age_minutes"]) == ("no_data", None)


def test_a_bad_row_exits_2_with_its_line_unless_it_may_be_skipped(tmp_path):
    runs = tmp_path / "runs.csv"
    runs.write_text(on_call.RUNS.read_text() + "ml_features,x,1767290100,1767290100,success,1\n")
    refused = status("--now", on_call.NOW, runs=runs)
    assert (refused.returncode, "runs.csv:25" in refused.stderr, refused.stdout) == (2, True, "")
    skipped = status("--now", on_call.NOW, "--skip-invalid", "--format", "json", runs=runs)
    assert on_call.table_of(json.loads(skipped.stdout)) == on_call.TABLE


def test_a_bad_option_value_says_why():
    assert "ISO 8601" in status("--now", "soon").stderr


def test_a_name_cannot_become_a_spreadsheet_formula():
    event = on_call.run_at(on_call.NOW, "=1+1")
    assert (
        "\n'=1+1,"
        in status("--now", on_call.NOW, "--format", "csv", runs="-", stdin=json.dumps(event)).stdout
    )


def status_of_one_run(tmp_path, reported, promised, env=None):
    (tmp_path / "slas.csv").write_text(f"pipeline,max_age_minutes\n{promised},5\n", "utf-8")
    run = json.dumps(on_call.run_at(1767290400000, reported))
    options = ("--contracts", tmp_path / "slas.csv", "--now", 1767290400000, "--format", "json")
    return freshness("status", "-", *options, stdin=run, env=env)


def test_a_name_that_differs_only_in_letter_case_is_pointed_out(tmp_path):
    assert "'ORDERS' has no contract and is counted apart from 'orders'" in (
        status_of_one_run(tmp_path, "ORDERS", "orders").stderr
    )
    assert status_of_one_run(tmp_path, "orders_2", "orders").stderr == ""


def test_json_stays_json_in_an_ascii_locale(tmp_path):
    result = status_of_one_run(tmp_path, "büro", "büro", {"PYTHONIOENCODING": "ascii"})
    assert json.loads(result.stdout)[0]["pipeline"] == "büro"
