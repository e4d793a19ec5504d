import csv
import gzip
import io

import msgspec
import pytest

from tests.replay import harborlight
from tests.replay.harborlight import CONTRACTS, END, FILES, MONTH, TARGETS, as_lines, events, json_of, scores
from tests.support import on_call
from tests.support.processes import freshness
from tracker.formats.contracts import load_contracts
from tracker.formats.files import ReadOptions, read_events
from tracker.model.times import DAY, HOUR
from tracker.replay.driver import replayed
from tracker.replay.figures import report_of
from tracker.replay.selection import parse_targets


def csv_of(*args):
    return list(csv.DictReader(io.StringIO(freshness(*args, "--format", "csv").stdout)))


def test_harborlight_gives_every_figure_and_the_same_alerts_however_it_is_ordered_or_repeated(tmp_path):
    jumbled = tmp_path / "jumbled.jsonl.gz"
    lines = as_lines(harborlight.jumbled([*events(FILES[0]), *events(FILES[1])]))
    jumbled.write_bytes(gzip.compress(lines.encode()))
    plain = json_of("replay", *FILES, *MONTH, *TARGETS, "--alerts", tmp_path / "plain")
    harborlight.assert_every_figure(plain)
    assert json_of("replay", jumbled, *MONTH, *TARGETS, "--alerts", tmp_path / "jumbled") == plain
    assert json_of("replay", "-", *MONTH, *TARGETS, stdin=lines) == plain
    assert events(tmp_path / "jumbled") == events(tmp_path / "plain") != []


def test_a_history_that_outgrows_memory_gives_the_same_figures():
    contracts, targets = load_contracts([CONTRACTS]), parse_targets(TARGETS[1])
    month = [event for batch in read_events(FILES, contracts, ReadOptions()) for event in batch]
    batches = ([each] for each in harborlight.jumbled(month))
    with replayed(batches, contracts, until_ms=END, in_memory=50) as engine:
        report = report_of(engine.pipelines["orders"], END, overall=True, targets=targets)
    harborlight.assert_every_figure({"pipelines": {"orders": msgspec.to_builtins(report)}})


@pytest.mark.parametrize("target", [0.95, 0.999])
def test_the_pages_that_targets_predicts_are_those_of_a_contract_with_that_target(tmp_path, target):
    contracts, alerts = tmp_path / "contracts.yaml", tmp_path / "alerts.jsonl"
    contracts.write_text(CONTRACTS.read_text().replace("0.97", str(target)))
    json_of("replay", *FILES, "--contracts", contracts, "--until", END, "--alerts", alerts)
    pages = [each["details"] for each in events(alerts) if each["type"] == "burn_rate" and each["page"]]
    paged = [harborlight.night_and_hour(each["partition_start_ms"]) for each in pages]
    assert paged == harborlight.BY_TARGET[target][2]


def test_the_real_arrivals_log_has_29_late_partitions_of_965(public):
    log, contracts = public / "arrivals" / "landings.csv", public / "arrivals" / "contracts.yaml"
    answer = json_of("replay", log, "--contracts", contracts, "--until", "2022-10-29T00:00:00Z")
    report = answer["pipelines"]["dpc_regions"]
    assert scores(report["overall"])["freshness"] == (965 - 29, 965)
    assert scores(report)["freshness"] == (30, 30)


def test_the_terminal_report_has_the_slis_the_budget_the_grid_and_the_policies():
    lines = [
        " ".join(line.split()) for line in freshness("replay", *FILES, *MONTH, *TARGETS).stdout.split("\n")
    ]
    assert {
        "combined 95.14% 685 of 720",
        "success flag 90.00% 27 of 30",
        "Budget at 97%: 35 bad of 21.6 allowed, exhausted at 2026-09-15 10:00. Pages: 5.",
        "2026-09-15" + " ." * 5 + " X" * 6 + " ." * 13,
        "2026-09-09 00:00 2026-09-09 14:00 14 14 late",
        "95% 36 never burn rate 5 1.17 5 of 5 1h, 3h",
    } <= set(lines)


def test_csv_has_a_row_for_each_pipeline_or_for_each_target_and_policy():
    (row,) = csv_of("replay", *FILES, *MONTH)
    assert (row["combined_good"], row["combined_total"], row["allowed"]) == ("685", "720", "21.6")
    rows = csv_of("replay", *FILES, *MONTH, "--targets", "99.9%")
    assert [(each["target"], each["policy"], each["pages"]) for each in rows] == [
        ("0.999", "every_bad_partition", "35"),
        ("0.999", "burn_rate", "5"),
    ]


def test_a_range_counts_only_its_own_partitions_but_keeps_their_baselines(tmp_path):
    since, alerts = END - 5 * DAY, tmp_path / "alerts.jsonl"
    report = json_of("replay", *FILES, *MONTH, "--since", since, "--alerts", alerts)["pipelines"]["orders"]
    assert scores(report)["combined"] == scores(report["overall"])["combined"] == (116, 120)
    assert min(each["at_ms"] for each in events(alerts)) > since


def test_partitions_that_never_land_are_bad_and_older_ones_leave_the_window():
    answer = json_of("replay", *FILES, "--contracts", CONTRACTS, "--until", END + 5 * HOUR)
    report = answer["pipelines"]["orders"]
    assert (scores(report)["combined"], scores(report["overall"])["combined"]) == ((680, 720), (685, 725))
    assert report["incidents"][-1]["faults"] == {"missing": 5}
    assert report["breaches"][-1]["end_ms"] is None


def test_many_pipelines_get_a_line_each_and_a_pattern_narrows_the_page_too(tmp_path):
    example = ("replay", on_call.RUNS, "--contracts", on_call.SLAS)
    assert "5 pipelines, worst first" in freshness(*example).stdout
    answer = json_of(*example, "--pipeline", "ml_*", "--html", tmp_path / "page.html")
    assert {name: each["silent_success_runs"] for name, each in answer["pipelines"].items()} == {
        "ml_features": 2
    }
    page = (tmp_path / "page.html").read_text()
    assert "ml_features" in page
    assert "fraud_scoring" not in page


def test_a_range_without_events_says_so():
    result = freshness("replay", *FILES, "--contracts", CONTRACTS, "--until", "2020-01-01")
    assert "no events to report on up to --until" in result.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--targets", "0.95,100"), "'100' is no target"),
        (("--since", END), "--since is not before --until"),
        (("--pipeline", "order"), "no pipeline matches order"),
        (("--html", "/no/such/folder/page.html"), "there is no such folder"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, complaint):
    result = freshness("replay", *FILES, *MONTH, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_bad_row_stops_the_replay_and_overwrites_nothing_unless_it_is_skipped(tmp_path):
    log, alerts = tmp_path / "landings.jsonl", tmp_path / "alerts.jsonl"
    text = FILES[0].read_text() + '{"pipeline": "orders", "partition_start": "soon", "landed_at": "now"}\n'
    log.write_text(text)
    alerts.write_text("earlier")
    result = freshness("replay", log, *MONTH, "--alerts", alerts)
    assert (result.returncode, alerts.read_text()) == (2, "earlier")
    assert "landings.jsonl:721" in result.stderr
    result = freshness("replay", log, *MONTH, "--skip-invalid", "--html", log)
    assert (result.returncode, log.read_text()) == (2, text)
    report = json_of("replay", log, *MONTH, "--skip-invalid")["pipelines"]["orders"]
    assert scores(report)["combined"] == (685, 720)
