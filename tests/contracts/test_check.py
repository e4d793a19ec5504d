import csv
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import EXAMPLES
from tracker.cli.main import main
from tracker.formats.contracts import load_contracts, parse_contracts
from tracker.formats.contracts.review import review
from tracker.model.contracts import Contract, ContractSet
from tracker.model.sentences import describe

EVERYTHING = Path(__file__).with_name("everything.yaml")


def check(*args, **env):
    return CliRunner().invoke(main, ["check", *map(str, args)], env=env)


def warnings(pipelines):
    return [each.split(": ", 1)[1] for each in review(parse_contracts(f"pipelines: {{{pipelines}}}"))]


@pytest.mark.parametrize(
    ("levels", "sentence"),
    [
        ("", "Tracked, with no service level."),
        ("freshness: 25h 90s", "The data is at most 1d 1h 1m 30s old."),
        ("freshness: {warn: 1h}", "The age of the data has no limit, only a warning at 1h."),
        (
            "freshness: {threshold: 1h, measure: completion}",
            "The last successful run is at most 1h old (measures the job, not the data).",
        ),
        ("row_count: {min_rows: 1}", "Each load has at least 1 row."),
        (
            "partitions: {every: day, due_at: 7:00, due_day: 1}",
            "Each daily partition lands by 07:00 on the day after it starts (UTC time).",
        ),
    ],
)
def test_a_contract_reads_as_a_sentence(levels, sentence):
    (contract,) = parse_contracts(f"pipelines: {{a: {{service_levels: {{{levels}}}}}}}").contracts
    assert describe(contract) == sentence


def test_the_fullest_contract_takes_two_sentences():
    assert describe(load_contracts([EVERYTHING]).named["orders"]) == (
        "The data is at most 2h old at 09:00 each day, with a warning at 1h 30m (by updated_at, the watermark"
        " never moves back); each day of order_date has 1,000 to 5,000,000 rows once it is 2 days old;"
        " at least 99.9% of runs succeed. Each hourly partition lands within 10m of its end, with 3 shards"
        " and at least 90% of the rows of a week earlier; 97% must be good over 28d (Monday to Friday,"
        " except DE-BY holidays, Europe/Berlin time)."
    )


def test_check_shows_each_contract_in_every_format():
    assert "The data is at most 5m old." in check(EVERYTHING).stdout
    rows = list(csv.DictReader(check(EVERYTHING, "--format", "csv").stdout.splitlines()))
    assert [row["pipeline"] for row in rows] == ["fraud_scoring", "raw_*", "daily_totals", "orders"]
    report = json.loads(check("--contracts", EVERYTHING, "--format", "json").stdout)
    orders = report["contracts"][3]
    assert (orders["partitions"]["target"], orders["calendar"]["days"]) == (0.97, [0, 1, 2, 3, 4])
    assert report["warnings"] == report["notes"] == []


def test_the_environment_names_the_contracts_unless_paths_are_given():
    env = {"FRESHNESS_CONTRACTS": str(EXAMPLES / "on-call")}
    assert "ml_features" in check(**env).stdout
    assert "ml_features" not in check(EVERYTHING, **env).stdout
    assert check().exit_code == 2


def test_notes_and_warnings_exit_0_and_errors_exit_2(tmp_path):
    file = tmp_path / "a.yaml"
    file.write_text("dataset: a\nupstream: [a]\nservice_levels: {freshness: 1h, retention: 1d}")
    result = check(file)
    assert result.exit_code == 0
    assert (
        result.stderr
        == f"note: {file}:3: retention: not tracked\nwarning: {file}:1: upstream cycle through a\n"
    )
    file.write_text("pipelines: {a: {ownr: me}}")
    result = check(file)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{file}:1: unknown key 'ownr'; did you mean 'owner'?" in result.stderr


def test_a_probe_needs_no_secret_to_load_and_its_settings_are_not_shown(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "pipelines: {a: {probe: {sql: {url: '${NOT_SET}'}},"
        " service_levels: {freshness: {threshold: 1h, field: at}}}}"
    )
    output = check(tmp_path, "--format", "json").stdout
    assert json.loads(output)["contracts"][0]["probe"] is True
    assert "NOT_SET" not in output


@pytest.mark.parametrize(
    ("pipelines", "expected"),
    [
        (
            "a: {upstream: [old]}, b: {aliases: [old], upstream: [a]}, c: {upstream: [a]}",
            "upstream cycle through a, b",
        ),
        ("a: {upstream: [raw_x]}, 'raw_*': {upstream: [a]}", "upstream cycle through a, raw_x"),
        (
            "a: {upstream: [raw_x], service_levels: {freshness: 1h}},"
            "'raw_*': {service_levels: {freshness: 1d}}",
            "a promises 1h, tighter than the 1d of its upstream raw_x",
        ),
        (
            "a: {upstream: [b], service_levels: {partitions: {every: day, target: 99}}},"
            "b: {service_levels: {partitions: {every: day, target: 95}}}",
            "a promises 99%, tighter than the 95% of its upstream b",
        ),
        ("a: {upstream: [typo]}", "a has the upstream typo, which has no contract"),
        (
            "a: {downstream: [{name: r, sla: < 4 hours}], service_levels: {freshness: 1d}}",
            "a promises 1d, but r needs 4h",
        ),
        ("a: {service_levels: {partitions: {every: hour, target: 0.5}}}", "a can never page on burn rate"),
    ],
)
def test_a_promise_that_cannot_hold_is_flagged(pipelines, expected):
    (warning,) = warnings(pipelines)
    assert warning.startswith(expected)


def test_a_very_long_cycle_is_one_warning():
    ring = ContractSet(Contract(name=str(n), upstream=(str((n + 1) % 5000),)) for n in range(5000))
    (warning,) = review(ring)
    assert warning.endswith("and 4990 more")


@given(st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef")), max_size=12))
def test_the_cycles_are_those_of_the_transitive_closure(edges):
    reaches = set(edges)
    for _ in range(3):
        reaches |= {(a, d) for a, b in reaches for c, d in reaches if b == c}
    expected = {", ".join(b for b in "abcdef" if {(a, b), (b, a)} <= reaches) for a in "abcdef"} - {""}
    graph = ContractSet(
        Contract(name=name, upstream=tuple(b for a, b in edges if a == name)) for name in "abcdef"
    )
    assert sorted(each.partition("through ")[2] for each in review(graph)) == sorted(expected)
