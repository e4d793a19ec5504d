"""Streaks change nothing but the speed."""

import gc
import random
import weakref
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.support.timeline import HOUR, Story, contract, landing, ms, run, seen, snooze
from tracker.core import openings, routine, streaks
from tracker.core.clock import Clock
from tracker.core.engine import Engine
from tracker.core.ledger import Ledger, window_totals
from tracker.core.timeline import encode
from tracker.core.views import budget_of, slis_of, status_of
from tracker.formats.contracts import parse_contracts
from tracker.model.commands import Retire
from tracker.model.events import Landing, Lineage, Run

RUNNING = """
pipelines:
  plain: {service_levels: {freshness: 12m}}
  warned: {service_levels: {freshness: {threshold: 20m, warn: 8m, watermark: highest}}}
  empty: {service_levels: {freshness: 15m, row_count: {allow_empty: true}}}
  banded: {service_levels: {freshness: 15m, row_count: {min_rows: 2}, availability: 0.9}}
  source: {aliases: [old], service_levels: {freshness: 9m}}
  reader: {upstream: [source], service_levels: {freshness: 10m}}
  renamed: {aliases: [former], service_levels: {freshness: {threshold: 9m, due: "*/7 * * * *"}}}
  short: {service_levels: {freshness: 10m, partitions: {every: 10m, window: 20m, target: 0.9}}}
"""
RUNNERS = ["plain", "warned", "empty", "banded", "source", "old", "reader", "short", "stranger"]
RUNNERS += ["renamed", "former"]

LANDING = """
pipelines:
  plain: {service_levels: {partitions: {every: 10m, grace: 5m}}}
  burning: {service_levels: {freshness: 45m, partitions: {every: 10m, grace: 5m, target: 0.97}}}
  tight: {service_levels: {freshness: {threshold: 25m, warn: 13m}, partitions: {every: 10m, grace: 4m}}}
  patient: {service_levels: {freshness: 1h, partitions: {every: 10m, grace: 35m, report_delay: 6m}}}
  sharded: {service_levels: {partitions: {every: 10m, grace: 5m, shards: 2, target: 0.9}}}
  short: {service_levels: {freshness: 30m, partitions: {every: 10m, grace: 5m, window: 3h, target: 0.9}}}
  gaps: {service_levels: {partitions: {every: "0,10,20,40 * * * *", grace: 5m, target: 0.95}}}
  uncounted: {upstream: [tight], service_levels: {freshness: 30m, partitions: {every: 10m, grace: 5m}}}
  running: {service_levels: {freshness: 25m, partitions: {every: 10m, grace: 5m, target: 0.97}}}
"""
LANDERS = ["plain", "burning", "tight", "patient", "sharded", "short", "gaps", "uncounted", "running"]


def oddly(rng):
    odds = rng.choice([0.01, 0.03, 0.08])
    return lambda usual, *others: rng.choice(others) if rng.random() < odds else usual


def interruptions(rng, name, names, at):
    return [
        seen(at + 4, at - rng.choice([1, 8]), name) if rng.random() < 0.3 else snooze(at, at + 20, name),
        Lineage("stranger", (rng.choice(names),), ms(at)) if rng.random() < 0.3 else Retire(name, ms(at)),
    ]


def runs(rng):
    mostly, now, sent = oddly(rng), 1, []
    for number in range(1500):
        now += mostly(rng.choice([0, 0.05, 0.2]), 3, 9)
        at, name = now - mostly(0.01, 0, 1, 2, 40, -0.5, -3, -6), rng.choice(RUNNERS)
        data = mostly(at - rng.random(), None, at - 30, at, at + 1, at + 9)
        rows, status = mostly(5, 0, None, 1), mostly(mostly("success", "failed"), "failed")
        event = run(at, data, rows, status, name, f"r{number}", mostly(False, True))
        others = [landing(at - at % 10 - 10, at, name=name), *sent[-3:]]
        sent.append(mostly(event, *others, *interruptions(rng, name, RUNNERS, at)))
        yield sent[-1], ms(now)


def landings(rng):
    mostly, sent = oddly(rng), []
    for start in range(0, 1500, 10):
        for name in LANDERS:
            at = start + 10 + mostly(rng.choice([0, 1, 4, rng.random() * 4]), -3, 5, 5.5, 6, 11, 50)
            event = landing(
                mostly(start, start + 1, start - 10, start + 10),
                at,
                mostly(None if name == "uncounted" else 100, 0, None, 7),
                name,
                mostly(rng.choice([None, start + 9.9]), start - 30, at + 1, at + 9),
                reconciled=mostly(True if name == "burning" else None, True, False, None),
                shard_count=mostly(2 if name == "sharded" else None, 1, 3, None),
                backfill=mostly(False, True),
            )
            again = replace(event, landed_ms=ms(at + 0.5), row_count=rng.choice([0, 50]))
            extra = mostly([], [event], [again], interruptions(rng, name, LANDERS, at)[: rng.randint(1, 2)])
            if name == "running":
                extra = [*extra, run(at, at - mostly(1, 40), mostly(1, 0), name=name)]
            sent += [(each, ms(at + mostly(0, 0.5, 1, 2, -0.5))) for each in mostly([event, *extra], [])]
    return sorted(sent, key=lambda each: each[1])


CASES = [(RUNNING, runs), (LANDING, landings)]


def whole(pipeline, now):
    """All that is stored, but for the places at which its history is cut into blocks."""
    kinds = ("runs", "landings", "verdicts", "spans")
    history = [list(getattr(pipeline, kind).since()) for kind in kinds]
    state = pipeline.state
    runs = replace(state.runs, packed=None, count=0, first_ms=0)
    rest = replace(state, runs=runs, landings=None, verdicts=replace(state.verdicts, rows=[]))
    return history, rest, status_of(pipeline, now), slis_of(pipeline, now), budget_of(pipeline, now)


def outcome(contracts, history, seed, shards):
    story, rng = Story(contracts, shards=shards, shard_count=2), random.Random(seed)
    waiting, found = list(history(rng)), []
    # Every third story is a backlog.
    wall = waiting[-1][1] if seed % 3 == 2 else 0

    def look():
        now = story.engine.clock.now
        for each in story.engine.pipelines.values():
            found.append(status_of(each, now))
            # In a backlog a window may lag, by more or by less.
            if not story.engine.clock.behind:
                found.append((+Counter(window_totals(each.state.verdicts)), budget_of(each, now)))
        found.append(encode(story.engine.graph.copies.data))

    def reload():
        story.reload(rng.choice([contracts, contracts.replace("5m", "3m").replace("12m", "4m")]))

    while waiting:
        size, story.engine.clock.wall = rng.randint(1, 60), max(wall, story.engine.clock.wall)
        found.append(story.engine.apply(*zip(*waiting[:size], strict=True)))
        del waiting[:size]
        # A timer's place among those of other pipelines at the same instant means nothing.
        found.append(sorted(story.engine.take_alerts(), key=lambda alert: alert.pipeline))
        rng.choice([story.checkpoint, story.restart, look, look, reload, *[lambda: None] * 20])()
    story.restart()
    look()
    return found, {name: whole(each, story.engine.clock.now) for name, each in story.engine.pipelines.items()}


@pytest.mark.parametrize("shards", [(0, 1), (0,), (1,)])
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("contracts", "history"), CASES, ids=["runs", "landings"])
def test_alerts_and_state_are_those_of_the_rules_alone(contracts, history, seed, shards, monkeypatch):
    taken, settle = Counter(), streaks.Streak.settle

    def counting(streak, pipeline):
        taken.update({Run: streak.run_count, Landing: streak.landing_count})
        settle(streak, pipeline)

    monkeypatch.setattr(streaks.Streak, "settle", counting)
    monkeypatch.setattr(routine, "_MOST_RUNS", 7 + seed * 5)
    with_streaks = outcome(contracts, history, seed, shards)
    assert taken[Run if history is runs else Landing] > 10, "too few events were routine to show anything"
    taken.clear()
    monkeypatch.setattr(openings, "may_begin", lambda _: False)
    assert with_streaks == outcome(contracts, history, seed, shards)
    assert not taken


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("contracts", "history"), CASES, ids=["runs", "landings"])
def test_windows_that_lag_in_a_replay_change_no_alert_and_no_figure(contracts, history, seed, monkeypatch):
    contracts = parse_contracts(contracts.replace("target: 0.97", "target: 0.9, window: 5h"))
    events, arrivals = zip(*history(random.Random(seed)), strict=True)
    expired, expire = [], Ledger.expire

    def replay():
        engine = Engine(contracts, arrivals[0])
        engine.apply(events, arrivals)
        engine.conclude(arrivals[-1])
        figures = [(slis_of(p, arrivals[-1]), budget_of(p, arrivals[-1])) for p in engine.pipelines.values()]
        return sorted(engine.take_alerts(), key=lambda alert: alert.pipeline), figures

    monkeypatch.setattr(Ledger, "expire", lambda *arguments: expired.append(expire(*arguments)))
    lagging, expiries = replay(), len(expired)
    monkeypatch.setattr(Clock, "hurried_until_ms", 0)
    assert lagging == replay()
    assert expiries < len(expired) - expiries


def test_a_window_has_caught_up_when_the_backlog_has():
    story = Story(contract("partitions: {every: hour, grace: 30m, window: 5h, target: 0.5}"))
    story.engine.clock.wall = ms(24 * HOUR + 40)
    for at in range(HOUR + 10, 25 * HOUR, HOUR):
        story.send(landing(at - 70, at), run(at, at))
    story.until(24 * HOUR + 40)
    assert story.sli("combined") == story.sli("availability") == (5, 5)


def test_a_dropped_engine_is_freed_without_the_collector():
    """A worker drops its engine at each recovery, and hardly ever collects."""
    story = Story(RUNNING)
    story.send(*(run(minute, minute, name="plain") for minute in range(1, 9)))
    assert story.engine.roster.pipelines["plain"].streak
    held = weakref.ref(story.archives[0])
    gc.disable()
    try:
        del story
        assert held() is None
    finally:
        gc.enable()
