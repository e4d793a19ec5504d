from datetime import UTC
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.support.browser import PHONE, fits_the_window
from tests.support.processes import EXAMPLES, freshness
from tracker.formats.contracts import load_contracts
from tracker.model.contracts import Contract, ContractSet, Freshness
from tracker.model.events import Landing, Run
from tracker.model.times import DAY, HOUR, MINUTE
from tracker.replay.ages import Ages, ages_of
from tracker.replay.charts import MOST_POINTS, age_plot, partition_grid
from tracker.replay.driver import replayed
from tracker.replay.figures import Cell
from tracker.replay.html import MOST_CHARTED, render_report

# Monday, 19 October 2026, in UTC.
START = 1_792_368_000_000


def test_the_harborlight_report_is_one_file_with_the_charts_and_the_comparison(page, tmp_path):
    result = freshness("demo", "harborlight", "--html", tmp_path / "report.html")
    assert result.returncode == 0, result.stderr
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".lead")).to_contain_text("685 of 720 partitions were good, while 27 of 30 runs")
    for words in ("36 never ran out", "21.6 ran out on 15 Sep", "7.2 ran out on 9 Sep", "0.72 ran out on 4"):
        expect(page.locator(".targets")).to_contain_text(words)
    expect(page.locator(".policy td:nth-child(2)")).to_have_text(["35", "5"] * 4)
    expect(page.locator(".grid .fault")).to_have_count(35)
    expect(page.locator(".age .band")).to_have_count(2)
    assert fits_the_window(page) and requests == [page.url]


def test_the_report_keeps_to_the_chosen_pipelines_and_time(page, tmp_path):
    example, report = EXAMPLES / "on-call", tmp_path / "report.html"
    chosen = ("--pipeline", "ml_features", "--since", "2026-01-01T12:00:00Z", "--html", report)
    result = freshness("replay", example / "runs.csv", "--contracts", example / "slas.csv", *chosen)
    assert result.returncode == 0, result.stderr
    page.goto(report.as_uri())
    expect(page.locator("h2")).to_have_text(["ml_features"])
    expect(page.locator("header")).to_contain_text("A replay of 1 Jan 2026 12:00 to")
    expect(page.locator(".run.silent")).to_have_count(2)


def test_a_report_on_a_thousand_pipelines_lists_all_and_charts_the_worst(page, tmp_path):
    (tmp_path / "c.yaml").write_text(
        'pipelines: {"*": {service_levels: {freshness: 3h, partitions: {every: hour, target: 0.999}}}}'
    )
    worst = "</style><img src=x onerror=alert(1)>"
    landings = [
        Landing(name, start, start + 50 * MINUTE, 10, reconciled=name != worst)
        for name in (*(f"p{number}" for number in range(999)), worst)
        for start in range(START, START + 3 * HOUR, HOUR)
    ]
    with replayed([landings], load_contracts([tmp_path / "c.yaml"]), until_ms=START + 3 * HOUR) as engine:
        (tmp_path / "report.html").write_text(
            render_report([*engine.pipelines.values()], 0, engine.clock.now), "utf-8"
        )
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".overview .lead")).to_contain_text("999 of the 1,000")
    expect(page.locator(".summary tbody tr")).to_have_count(1000)
    expect(page.locator("article")).to_have_count(MOST_CHARTED)
    expect(page.locator("article h2").first).to_have_text(worst)
    assert fits_the_window(page)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 90), st.sampled_from([0, 5, None])), min_size=1, max_size=12))
def test_the_age_chart_follows_the_watermark_that_the_core_had_at_each_run(outcomes):
    contracts = ContractSet([Contract(name="p", freshness=Freshness(threshold_ms=HOUR))])
    runs = [
        Run("p", "r", at, "failed" if rows is None else "success", at - lag * MINUTE, rows)
        for at, (lag, rows) in zip(range(START, START + DAY, 10 * MINUTE), outcomes, strict=False)
    ]
    with replayed([runs], contracts) as engine:
        steps = ages_of(engine.pipelines["p"], 0, START + DAY, 100).steps
    for run in runs:
        with replayed([runs], contracts, until_ms=run.completed_ms) as engine:
            drawn = [0, *(mark for at, mark in steps if at <= run.completed_ms)][-1]
            assert drawn == engine.pipelines["p"].watermark.ms


def test_one_short_spike_among_many_updates_is_still_drawn():
    steps = [(at, at) for at in range(START, START + 20 * DAY, MINUTE)]
    del steps[9000:9039]
    plot = age_plot(Ages(START, START + 20 * DAY, steps), None, [], UTC)
    heights = [float(point.split(",")[1]) for point in plot.line.split()]
    assert (min(heights), plot.y_ticks[-1]) == (0, (0, "40m"))
    assert len(heights) <= 2 * MOST_POINTS + 2


def test_the_grid_keeps_a_fault_in_the_repeated_hour_and_lays_daily_partitions_out_by_week():
    berlin, second_two_o_clock = ZoneInfo("Europe/Berlin"), START + 6 * DAY + HOUR
    hours = range(START + 6 * DAY - 2 * HOUR, START + 7 * DAY - HOUR, HOUR)
    grid = partition_grid([Cell(at, at, ("late",) * (at == second_two_o_clock)) for at in hours], berlin)
    assert (grid.rows, len(grid.cells)) == (["25 Oct"], 24)
    assert [cell.column for cell in grid.cells if cell.bad] == [2]
    grid = partition_grid([Cell(at, at, ()) for at in range(START, START + 9 * DAY, DAY)], berlin)
    assert (grid.rows, grid.cells[-1][:2]) == (["19 Oct", "26 Oct"], (1, 1))
