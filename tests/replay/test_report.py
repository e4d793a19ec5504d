"""`freshness report`, on trackers that were given the Harborlight month as history."""

import calendar
import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.replay import harborlight
from tests.replay.harborlight import CONTRACTS, FILES, TARGETS, events, json_of, scores
from tests.support.on_call import run_at, write_contracts
from tests.support.processes import Tracker, freshness, now_ms, wait_for
from tracker.core.roster import home_shard
from tracker.model.times import DAY, HOUR, to_ms

KEEP = ("--retention", "200d")


def last_month_of_thirty_days():
    day = datetime.now(UTC) - timedelta(hours=1)
    while True:
        day = day.replace(day=1) - timedelta(days=1)
        if calendar.monthrange(day.year, day.month)[1] == 30:
            return f"{day:%Y-%m}", to_ms(datetime(day.year, day.month, 1, tzinfo=UTC))


MONTH, START = last_month_of_thirty_days()


def month_of(name):
    return [
        {key: value.replace("2026-09", MONTH) if type(value) is str else value for key, value in each.items()}
        | {"pipeline": name}
        for path in FILES
        for each in events(path)
    ]


def monthly(tracker, *options):
    return json_of("report", "--url", tracker.url, "--month", MONTH, *options)


def wait_for_verdicts(tracker, pipelines):
    def judged():
        reports = tracker.get(f"/api/report?month={MONTH}")
        return [scores(each).get("combined") for each in reports].count((685, 720)) == pipelines

    wait_for(judged, interval=0.2)


def test_a_month_has_the_figures_of_its_replay_and_a_looser_contract_does_not_rewrite_them(tmp_path):
    contracts = tmp_path / "contracts.yaml"
    contracts.write_text(CONTRACTS.read_text())
    with Tracker(tmp_path, contracts, *KEEP) as tracker:
        tracker.post(month_of("orders"))
        wait_for_verdicts(tracker, 1)
        harborlight.assert_partition_figures(monthly(tracker, *TARGETS)["pipelines"]["orders"], START)
        table = freshness("report", "--url", tracker.url, "--month", MONTH).stdout
        assert f"{MONTH}-04  L  L  L  ." in table

        looser = CONTRACTS.read_text().replace("grace: 0m", "grace: 15h").replace("shards: 3", "shards: 1")
        contracts.write_text(looser)
        wait_for(lambda: "15h" in tracker.get("/api/explain/orders")["promise"])
        harborlight.assert_partition_figures(monthly(tracker, *TARGETS)["pipelines"]["orders"], START)
        tracker.stop(signal.SIGTERM)
        tracker.start()
        harborlight.assert_partition_figures(monthly(tracker, *TARGETS)["pipelines"]["orders"], START)


def test_any_worker_reports_and_explains_for_all_of_them_by_pipeline_or_owner(broker, app_id, tmp_path):
    assert home_shard("a", 2) == home_shard("b", 2) != home_shard("d", 2)
    contracts, kafka = tmp_path / "contracts.yaml", ("--broker", broker, "--app-id", app_id)
    levels = CONTRACTS.read_text().split("owner: data-platform\n")[1]
    owners = {"a": "shop", "b": "finance", "d": "shop"}
    entries = (f"  {name}:\n    owner: {owner}\n{levels}" for name, owner in owners.items())
    contracts.write_text("pipelines:\n" + "".join(entries))
    with (
        Tracker(tmp_path / "first", contracts, *kafka, *KEEP, "--shards", "2") as first,
        Tracker(tmp_path / "second", contracts, *kafka, *KEEP) as second,
    ):
        wait_for(lambda: all(w.ready() and len(w.get("/readyz")["shards"]) == 1 for w in (first, second)))
        first.post([event for name in owners for event in month_of(name)])
        wait_for_verdicts(second, 3)
        reports = monthly(first, "--owner", "shop", *TARGETS)["pipelines"]
        assert list(reports) == ["a", "d"]
        for report in reports.values():
            harborlight.assert_partition_figures(report, START)
        assert [
            (each["owner"], each["pipelines"], scores(each)["combined"], each["budgets_exhausted"])
            for each in monthly(second, "--by", "owner")["owners"]
        ] == [("finance", 1, (685, 720), 1), ("shop", 2, (1370, 1440), 2)]
        for name in "ad":
            assert json_of("explain", name, "--url", first.url)["status"]["pipeline"] == name


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    folder, at = tmp_path_factory.mktemp("report"), now_ms()
    with Tracker(folder, write_contracts(folder, p="1d", q="1d")) as started:
        started.post([run_at(at - 40 * DAY), run_at(at - 2 * DAY, status="failed"), run_at(at - HOUR)])
        yield started


@pytest.mark.parametrize(
    ("window", "runs"), [(("--window", "1d"), (1, 1)), ((), (1, 2)), (("--window", "60d"), (2, 3))]
)
def test_a_window_holds_its_own_runs(tracker, window, runs):
    reports = json_of("report", "--url", tracker.url, "--pipeline", "p", *window)["pipelines"]
    assert {name: scores(each)["availability"] for name, each in reports.items()} == {"p": runs}


def test_a_window_beyond_the_retention_says_so(tracker):
    result = freshness("report", "--url", tracker.url, "--window", "120d", "--by", "owner", "--format", "csv")
    assert result.stdout.splitlines()[1].startswith(",2,")
    assert "beyond the tracker's retention" in result.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--month", "2026-13"), "is no month"),
        (("--month", "2999-01"), "has not begun"),
        (("--month", MONTH, "--window", "7d"), "not both"),
        (("--window", "500d"), "limit of 400d"),
        (("--targets", "high"), "is no target"),
        (("--owner", "nobody"), "no pipeline matches"),
    ],
)
def test_a_bad_option_is_refused(tracker, options, complaint):
    result = freshness("report", "--url", tracker.url, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
