import json
from itertools import takewhile
from zoneinfo import ZoneInfo

import msgspec
import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, fits_the_window
from tests.support.processes import ROOT, Tracker, freshness, now_ms, wait_for
from tracker.demo import harborlight, stage
from tracker.model.events import time_of
from tracker.model.times import HOUR, SECOND
from tracker.web.pages import with_short_times

CONTRACTS = """
pipelines:
  "*": {owner: platform, service_levels: {freshness: 1h}}
  "raw*": {owner: ingest, service_levels: {freshness: 1h}}
  mart:
    owner: <i>analytics</i>
    runbook: "javascript:alert(1)"
    description: <script>alert(2)</script>
    upstream: [raw]
    downstream: [{name: <b>board pack</b>}]
    service_levels: {freshness: 1h}
"""
PROBED = """
pipelines:
  probed:
    probe: {sql: {url: "sqlite://", table: t}}
    service_levels: {freshness: {threshold: 2h, field: at}}
"""
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "\"'></a></title><script>alert(1)</script>",
    "..",
    "s3://a/../b?c=d&e#f%2F+ g",
    "{{ 7*7 }}",
    "заказы 注文",
    "w" * 512,
]


@pytest.fixture
def contracts(tmp_path):
    (tmp_path / "contracts.yaml").write_text(CONTRACTS)
    return tmp_path / "contracts.yaml"


@pytest.fixture
def tracker(tmp_path, contracts):
    with Tracker(tmp_path, contracts) as started:
        yield started


def run(name, hours_old=0, **changes):
    times = {"completed_ms": now_ms(), "max_event_time_ms": now_ms() - hours_old * HOUR}
    return {"pipeline": name, "run_id": "r", "status": "success", "rows_written": 5, **times, **changes}


def names(page):
    return page.locator("#fleet td:nth-child(2)")


def test_the_fleet_puts_the_root_cause_first_and_follows_a_recovery_without_a_reload(page, tracker):
    tracker.post([run("fine"), run("raw", 2), run("mart", 3), run("empty", rows_written=0)])
    page.goto(tracker.url)
    expect(names(page)).to_have_text(["raw", "mart", "empty", "fine"])
    expect(page).to_have_title("2 in breach · freshness")
    rows = page.locator("#fleet tbody tr")
    for row, words in enumerate(["Affects mart, <b>board pack</b>", "Upstream raw is", "Silent success"]):
        expect(rows.nth(row)).to_contain_text(words)

    page.get_by_label("Breach").check()
    expect(names(page)).to_have_text(["raw", "mart"])
    page.get_by_label("Owner", exact=True).select_option("<i>analytics</i>")
    expect(names(page)).to_have_text(["mart"])
    page.reload()
    expect(names(page)).to_have_text(["mart"])

    page.goto(tracker.url)
    page.get_by_role("searchbox").fill("INGEST")
    expect(names(page)).to_have_text(["raw"])
    tracker.post([run("raw"), run("mart")])
    expect(page.locator("h1")).to_have_text("4 pipelines, none in breach")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_hostile_text_stays_text_and_every_name_leads_to_its_own_page(page, tracker):
    tracker.post([run(name, 2, run_id=name) for name in (*HOSTILE, "mart")])
    page.set_viewport_size(PHONE)
    for name in (*HOSTILE, "mart"):
        page.goto(tracker.url)
        assert fits_the_window(page)
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        assert page.title() == f"Breach: {name} · freshness"
        assert fits_the_window(page)
        assert page.locator("body img, body script, a[href^=javascript]").count() == 0
    expect(page.locator(".verdict")).to_contain_text("<script>alert(2)</script>")


def test_a_snooze_made_on_the_page_holds_the_alert_until_it_is_cancelled_there(page, tracker):
    tracker.post([run("raw")])
    page.goto(f"{tracker.url}/pipeline?name=raw")
    page.get_by_role("button", name="Snooze…").click()
    page.locator("[name=minutes]").select_option("6h")
    page.get_by_label("Reason").fill("<u>moving</u> house")
    page.keyboard.press("Enter")
    expect(page.locator(".snooze")).to_contain_text("<u>moving</u> house")
    [snooze] = tracker.get("/api/snoozes")
    assert (snooze["pattern"], snooze["until_ms"] - snooze["created_ms"]) == ("raw", 6 * HOUR)

    tracker.post([run("raw_2", 2), run("raw", 2)])
    page.goto(tracker.url)
    expect(page.locator("#fleet tr", has_text="Snoozed").locator("td").nth(1)).to_have_text("raw")
    page.get_by_role("button", name="Cancel snooze").click()
    expect(page.locator(".snooze")).to_have_count(0)
    assert tracker.get("/api/snoozes") == []


def test_the_page_says_when_the_tracker_is_unreachable_and_recovers_by_itself(page, tracker):
    page.goto(f"{tracker.url}/pipeline?name=later")
    expect(page.locator("h1")).to_have_text("Not watched")
    tracker.post([run("later")])
    expect(page.locator("h1")).to_have_text("later")
    tracker.stop()
    expect(page.locator("#offline")).to_contain_text("cannot be reached")
    expect(page.locator("h1")).to_have_text("later")
    tracker.start()
    expect(page.locator("#offline")).to_be_hidden()


def test_the_harborlight_page_shows_its_month_in_light_and_dark(page, tmp_path):
    month = takewhile(lambda event: time_of(event) < now_ms(), harborlight.events_around(now_ms()))
    with Tracker(tmp_path, stage.CONTRACTS) as tracker:
        tracker.post(msgspec.to_builtins(list(month)))
        page.goto(f"{tracker.url}/pipeline?name=orders")
        expect(page.locator(".tiles")).to_contain_text("685 of 720")
        expect(page.locator(".tiles")).to_contain_text("27 of 30 runs")
        marks = page.locator(".grid .fault text").all_text_contents()
        assert [marks.count(letter) for letter in "LXIM"] == [25, 6, 4, 0]
        expect(page.locator(".incidents tbody tr")).to_have_count(5)
        expect(page.locator(".budget")).to_contain_text("35 bad partitions, where 97% allows 21.6")
        expect(page.locator(".run.failed")).to_have_count(3)
        expect(page.locator(".age")).to_contain_text("highest age in each")
        page.get_by_role("link", name="1d", exact=True).click()
        expect(page.locator(".age")).to_contain_text("age of the newest data")
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.evaluate(background)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(background) != light


def test_every_kind_of_contract_has_a_page_before_and_after_its_first_data(tmp_path, contracts):
    contracts.write_text(PROBED)
    promised = ["fraud_scoring", "daily_totals", "orders", "probed"]
    with Tracker(tmp_path, contracts, "--contracts", ROOT / "tests/contracts/everything.yaml") as tracker:
        for name in promised:
            assert "No data has arrived yet." in tracker.request(f"/pipeline?name={name}")[1]
        look = {"pipeline": "probed", "observed_ms": now_ms(), "max_event_time_ms": now_ms() - HOUR}
        tracker.post([look, *(run(name, rows_written=None) for name in (*promised, "stray"))])
        for name in (*promised, "stray", "analytics.public.orders"):
            assert 'class="line" d="M' in tracker.request(f"/pipeline?name={name}")[1]
        assert "No contract." in tracker.request("/pipeline?name=stray")[1]


def test_a_large_fleet_and_a_long_history_give_small_pages(page, tracker):
    tracker.post([run(f"p{number:05}", 2 * (number == 9_999)) for number in range(10_000)])
    start = now_ms() - 100_000 * SECOND
    times = range(start, start + 100_000 * SECOND, SECOND)
    tracker.post([run("busy", completed_ms=at, max_event_time_ms=at) for at in times])
    tracker.post([run("busy", rows_written=0)])
    page.goto(tracker.url)
    expect(names(page)).to_have_count(200)
    expect(names(page).first).to_have_text("p09999")
    page.get_by_role("link", name="Show more").click()
    expect(names(page)).to_have_count(400)
    page.get_by_role("searchbox").fill("p0*9998")
    expect(names(page)).to_have_text(["p09998"])

    assert len(page.goto(f"{tracker.url}/pipeline?name=busy").body()) < 60_000
    expect(page.locator(".tiles")).to_contain_text("100,001 of 100,001 runs")
    expect(page.locator(".tiles div", has_text="Silent successes").locator("strong")).to_have_text("1")
    expect(page.locator(".run.silent")).to_have_count(1)


def test_times_in_a_sentence_are_shortened_in_the_pages_zone_and_run_ids_are_left_alone():
    sentence = (
        "2020-01-02T03:04:05Z, <b> run 2027-01-01T00:00:00Z of 2027-01-01T09:30:00+01:00"
        " x_2027-01-01T00:00:00Z 2027-13-01T00:00:00Z."
    )
    shown = with_short_times(sentence, ZoneInfo("Europe/Berlin"), 1_800_000_000_000)
    assert "<b>" not in shown
    assert shown.striptags() == (
        "2 Jan 2020 04:04:05, <b> run 2027-01-01T00:00:00Z of 1 Jan 09:30"
        " x_2027-01-01T00:00:00Z 2027-13-01T00:00:00Z."
    )


def test_with_a_token_the_browser_can_read_and_snooze(browser, tmp_path, contracts):
    with Tracker(tmp_path, contracts, "--token", "sesame") as tracker:
        assert {tracker.request(path)[0] for path in ("/", "/overview", "/pipeline?name=mart")} == {401}
        with browser.new_page(http_credentials={"username": "me", "password": "sesame"}) as page:
            page.goto(f"{tracker.url}/pipeline?name=mart")
            page.get_by_role("button", name="Snooze…").click()
            page.get_by_label("Reason").fill("checking")
            page.keyboard.press("Enter")
            expect(page.locator(".snooze")).to_contain_text("checking")


def test_either_of_two_workers_shows_the_whole_fleet_and_never_half_of_it(
    page, tmp_path, contracts, broker, app_id
):
    kafka, fleet = ("--broker", broker, "--app-id", app_id), ["..", *(f"p{number}" for number in range(8))]
    options, bearer = (*kafka, "--token", "sesame"), {"Authorization": "Bearer sesame"}
    page.set_extra_http_headers(bearer)
    with Tracker(tmp_path / "a", contracts, *options) as a, Tracker(tmp_path / "b", contracts, *options) as b:
        wait_for(
            lambda: all(each.ready() and json.loads(each.request("/readyz")[1])["shards"] for each in (a, b))
        )
        events = "\n".join(json.dumps(run(name)) for name in (*fleet, "mart"))
        assert freshness("send", "-", *kafka, stdin=events).returncode == 0
        for worker in (b, a):
            page.goto(worker.url)
            expect(names(page)).to_have_text(sorted([*fleet, "mart"]))
            for name in fleet:
                status, text = worker.request(f"/pipeline?name={name}", headers=bearer)
                assert (status, f"<bdi>{name}</bdi></h1>" in text) == (200, True)
        page.get_by_role("searchbox").fill("p")
        page.get_by_label("Owner", exact=True).select_option("platform")
        expect(names(page)).to_have_text(fleet)
        page.get_by_role("button", name="Snooze…").click()
        page.get_by_label("Pipelines").fill("p?")
        page.get_by_label("Reason").fill("on both workers")
        page.keyboard.press("Enter")
        expect(page.locator("#fleet tr", has_text="Snoozed")).to_have_count(8)
        expect(page.locator(".snooze")).to_have_count(1)
        b.stop()
        expect(page.locator("#offline")).to_contain_text("This is how things stood")
        expect(names(page)).to_have_text(fleet)
