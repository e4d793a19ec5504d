from itertools import repeat

import pytest

from tests.support.timeline import DAY, HOUR, Story, contract, landing, minutes, ms, run, snooze
from tracker.core.roster import home_shard
from tracker.formats.contracts import parse_contracts
from tracker.model.commands import CancelSnooze, Retire
from tracker.model.events import Lineage

HOURLY = contract("freshness: 60m")


def catch_up(story, events, wall):
    story.engine.clock.wall = ms(wall)
    story.send(*events)
    story.until(wall).engine.caught_up()


def test_two_hours_of_backlog_from_a_healthy_pipeline_cause_no_breach():
    story = Story(contract("freshness: 15m"))
    catch_up(story, [run(at, data=at) for at in range(0, 121, 10)], wall=121)
    assert story.alerts() == []


def test_a_backlog_records_what_it_missed_and_pages_only_for_what_is_still_open():
    story = Story(HOURLY)
    catch_up(story, [run(0, data=0), run(100, data=100)], wall=200)
    assert story.told(held_by="catch_up") == [("firing", 60), ("resolved", 100), ("firing", 160)]
    assert story.pages() == [("p", "breach", 160)]


def test_whether_a_record_was_held_plays_no_part_in_its_id():
    events = [run(0, data=0), run(70, rows=0), run(100, data=100)]
    prompt, behind = Story(HOURLY), Story(HOURLY)
    prompt.send(*events)
    catch_up(behind, events, wall=120)
    assert [alert.id for alert in behind.alerts()] == [alert.id for alert in prompt.alerts()] != []


def test_imported_history_pages_nobody_for_what_it_goes_on_to_resolve():
    story = Story(contract("freshness: 2h, partitions: {every: hour, target: 0.99}"), start=10 * DAY)
    for hour in range(240):
        story.send(landing(hour * HOUR, hour * HOUR + 50), at=10 * DAY + hour / 1000)
    story.until(10 * DAY + 5)
    assert story.alerts(held_by=None) == []
    assert story.sli("combined") == (240, 240)


def test_a_producer_that_is_always_late_cannot_hold_its_page_for_ever():
    story = Story(HOURLY, start=200)
    for second in range(200):
        story.send(run(100 + second / 60, data=0), at=200 + second / 60)
    assert len(story.pages()) == 1


def test_a_snooze_holds_the_page_until_it_ends_and_leaves_the_sli():
    story = Story(HOURLY)
    story.send(run(0, data=0), snooze(1, until=361))
    assert story.until(360).pages() == []
    assert story.sli("age") == (60, 360)
    assert story.until(361).pages() == [("p", "breach", 60)]


def test_a_success_during_a_snooze_does_not_end_it_and_neither_does_a_restart():
    story = Story(HOURLY)
    story.send(run(0, data=0), snooze(1, until=361), run(100, data=100))
    story.restart()
    assert {alert.held_by for alert in story.until(300).alerts()} == {"snooze"}


def test_cancelling_a_snooze_releases_the_page():
    story = Story(HOURLY)
    story.send(run(0, data=0), snooze(1, until=361, pattern="*"))
    story.send(CancelSnooze("s1"), snooze(1, until=361, pattern="*"), at=90)
    assert len(story.pages()) == 1


def test_a_maintenance_window_holds_pages_each_time_it_comes_round():
    story = Story(contract("freshness: 60m", maintenance="[{cron: '0 1 * * *', for: 2h}]"), start=DAY)
    story.send(run(DAY + 30, data=DAY + 30))
    assert story.until(DAY + 179).pages() == []
    assert story.until(DAY + 180).pages() == [("p", "breach", DAY + 90)]


def family(**upstreams):
    entries = ", ".join(f"{name}: {{upstream: [{above}]}}" for name, above in upstreams.items())
    return f"defaults: {{service_levels: {{freshness: 60m}}}}\npipelines: {{{entries}}}"


def all_run(names, at):
    return [run(at, data=at, name=name) for name in names]


def test_three_stale_pipelines_with_one_root_give_three_breaches_and_one_page():
    story = Story(family(a="", b="a", c="a").replace("c: {", "c: {downstream: [{name: report}], "))
    story.send(*all_run("cba", 0))
    assert story.until(DAY).pages() == [("a", "breach", 60)]
    assert {a.pipeline: a.cause for a in story.alerts()} == {"a": "no_runs", "b": "upstream", "c": "upstream"}
    (page,) = story.alerts(page=True)
    assert (page.details["affected_pipelines"], page.details["affected_consumers"]) == (
        ["b", "c"],
        ["report"],
    )


def test_the_root_cause_holds_when_the_upstream_belongs_to_another_worker():
    assert home_shard("a", 2) != home_shard("d", 2)
    workers = [Story(family(a="", d="a"), shards=[shard], shard_count=2) for shard in (0, 1)]
    for worker in workers:
        worker.send(*all_run("ad", 0))
        worker.restart()
    assert [page for worker in workers for page in worker.until(DAY).pages()] == [("a", "breach", 60)]


def test_the_downstream_pages_if_it_is_still_stale_one_interval_after_the_upstream_recovered():
    story = Story(family(a="", b="a"))
    story.send(*all_run("ab", 0), *all_run("ab", 20), *all_run("ab", 40), *all_run("a", 200))
    assert story.until(219).alerts(pipeline="b", page=True) == []
    (page,) = story.until(220).alerts(pipeline="b", page=True)
    assert page.cause == "no_runs"


def test_a_downstream_that_follows_its_upstream_back_never_pages():
    story = Story(family(a="", b="a", c="b"))
    story.send(
        *all_run("abc", 0), *all_run("abc", 20), *all_run("a", 200), *all_run("b", 215), *all_run("c", 230)
    )
    assert story.until(250).pages() == [("a", "breach", 80)]


def test_no_page_is_lost_to_a_cycle():
    story = Story(family(a="b", b="a", c="b"))
    story.send(*all_run("abc", 0))
    assert {name for name, *_ in story.until(DAY).pages()} == {"a", "b"}


@pytest.mark.parametrize("silencer", [snooze(1, until=DAY, pattern="a"), Retire("a", ms(1))])
def test_no_page_is_lost_to_an_upstream_that_cannot_page(silencer):
    story = Story(family(a="", b="a"))
    story.send(*all_run("ab", 0), silencer)
    assert story.until(120).pages() == [("b", "breach", 60)]


def test_edges_from_lineage_events_explain_breaches_too():
    story = Story(family(a="", b=""))
    story.send(Lineage("b", ("a",), ms(0)), *all_run("ab", 0))
    assert story.until(DAY).pages() == [("a", "breach", 60)]


FLEET = "pipelines: {'p*': {service_levels: {freshness: 10m}}}"


def chatter(start, end):
    return [run(at / 2, data=at / 2, name=f"p{at % 8}") for at in range(2 * start, 2 * end)]


def test_a_busy_feed_that_goes_silent_pages_once_and_holds_the_breaches_for_a_bounded_time():
    story = Story(FLEET)
    story.send(*chatter(0, 120))
    assert [page[:2] for page in story.until(150).pages()] == [("feed:runs", "feed_silent")]
    assert len(story.alerts("breach", held_by="feed_silent")) == 8
    assert len(story.until(152).pages()) == 9


def test_a_feed_that_returns_with_its_events_pages_no_owner():
    story = Story(FLEET)
    story.send(*chatter(0, 120))
    story.send(*chatter(120, 140), at=140)
    story.send(*chatter(141, 200))
    assert [state for state, _ in story.told("feed_silent")] == ["firing", "resolved"]
    assert len(story.pages()) == 1


def test_a_nightly_batch_that_ends_is_not_a_silent_feed():
    story = Story(FLEET.replace("10m", "26h"))
    story.send(*chatter(0, 120), *chatter(DAY, DAY + 120), *chatter(2 * DAY, 2 * DAY + 120))
    assert story.until(3 * DAY).alerts() == []


def test_an_alias_carries_history_to_the_new_name_without_alerting_on_it_again():
    levels = "service_levels: {freshness: 5h, partitions: {every: hour}}"
    story = Story(f"pipelines: {{old: {{{levels}}}}}")
    story.send(run(1, data=1, rows=0, name="old"), run(2, data=2, name="old"))
    story.send(landing(0, 50, name="old"), landing(60, 130, name="old"), landing(120, 170, name="old"))
    before = len(story.until(200).alerts())
    story.checkpoint()
    story.reload(f"pipelines: {{new: {{aliases: [old], {levels}}}}}")
    story.send(run(201, data=201, name="old"))
    story.restart()
    assert list(story.engine.pipelines) == ["new"]
    assert (story.sli("combined", "new"), story.sli("availability", "new")) == ((2, 3), (3, 3))
    assert (story.status("new").silent_success_runs, len(story.alerts())) == (1, before)
    assert not any(b"old" in key for key in story.archives[0].records)


def test_a_retired_pipeline_resolves_and_stays_quiet_until_it_runs_again():
    story = Story(FLEET)
    story.send(run(0, data=0, name="p1"), Retire("p1", ms(20)))
    story.engine.apply([run(0, data=0, name="p1")], repeat(ms(30)))
    assert story.until(DAY).told() == [("firing", 10), ("resolved", 20)]
    story.send(run(DAY, data=DAY, name="p1"))
    assert story.until(2 * DAY).told()[-1] == ("firing", DAY + 10)


def test_a_retired_pipeline_that_comes_back_owes_no_partitions_for_the_time_between():
    story = Story(contract("partitions: {every: hour}"))
    story.send(landing(0, 50), Retire("p", ms(70)), landing(DAY, DAY + 50))
    assert (story.until(DAY + 70).sli("combined"), story.alerts()) == ((2, 2), [])


def test_no_run_is_lost_while_one_worker_has_loaded_a_rename_and_the_other_has_not():
    old = "pipelines: {a: {service_levels: {freshness: 5m}}}"
    new = "pipelines: {d: {aliases: [a], service_levels: {freshness: 5m}}}"
    giver, taker = workers = [Story(old, shards=(home_shard(name, 2),), shard_count=2) for name in "ad"]

    def send(*events):
        for each in workers:
            each.send(*events)
        taker.send(*giver.engine.take_commands(), at=minutes(taker.engine.clock.now))

    send(run(1, data=1, name="a"))
    giver.engine.set_contracts(parse_contracts(new))
    send(run(2, data=2, name="a"), run(5, data=5, name="a"))
    taker.reload(new)
    assert (taker.until(9).watermark("d"), taker.sli("availability", "d")) == (5, (3, 3))
    send(run(10, data=10, name="a"))
    assert (taker.sli("availability", "d"), taker.pages(), giver.pages()) == ((4, 4), [], [])
    giver.send(run(12, data=12, name="a"))
    assert giver.engine.take_commands() == []


def test_the_page_at_the_end_of_a_hold_gives_the_age_of_that_moment():
    story = Story(contract("freshness: 1h"))
    story.send(run(1, data=1), snooze(2, 6 * HOUR))
    [page] = story.until(7 * HOUR).alerts(page=True)
    assert page.details["age_ms"] == ms(6 * HOUR) - ms(1)
