"""The short cut for routine runs changes nothing but the speed."""

import random

import pytest

from tests.support.timeline import Story, landing, ms, run, seen
from tracker.core import engine, routine
from tracker.model.events import Lineage

CONTRACTS = """
pipelines:
  plain: {service_levels: {freshness: 12m}}
  warned: {service_levels: {freshness: {threshold: 20m, warn: 8m, watermark: highest}}}
  empty: {service_levels: {freshness: 15m, row_count: {allow_empty: true}}}
  banded: {service_levels: {freshness: 15m, row_count: {min_rows: 2}, availability: 0.9}}
  source: {aliases: [old], service_levels: {freshness: 9m}}
  reader: {upstream: [source], service_levels: {freshness: 10m}}
  short: {service_levels: {freshness: 10m, partitions: {every: 10m, window: 20m, target: 0.9}}}
"""
NAMES = ["plain", "warned", "empty", "banded", "source", "old", "reader", "short", "stranger"]


def arriving(seed):
    rng, now, sent = random.Random(seed), 1, []

    def mostly(usual, *others):
        return rng.choice(others) if rng.random() < 0.08 else usual

    for number in range(1500):
        now += mostly(rng.choice([0, 0.05, 0.2]), 3, 9)
        at, name = now - mostly(0.01, 0, 1, 2, 40, -0.5, -3, -6), rng.choice(NAMES)
        data = mostly(at - rng.random(), None, at - 30, at, at + 1, at + 9)
        rows, status = mostly(5, 0, None, 1), mostly("success", "failed")
        event = run(at, data, rows, status, name, f"r{number}", mostly(False, True))
        others = [landing(at - at % 10 - 10, at, name=name), seen(at, data, name), *sent[-3:]]
        others.append(Lineage("stranger", (rng.choice(NAMES),), ms(at)))
        sent.append(mostly(event, *others))
        yield sent[-1], ms(now)


def by_the_rules_alone(arriving, clock, reviews, *_):
    for event, arrival in arriving:
        if arrival > clock.now:
            reviews.advance(arrival - 1)
            clock.now = arrival
        yield event, arrival


def outcome(seed, shards):
    story, rng = Story(CONTRACTS, shards=shards, shard_count=2), random.Random(seed)
    waiting, refused = list(arriving(seed)), []
    while waiting:
        size = rng.randint(1, 200)
        refused += story.engine.apply(*zip(*waiting[:size], strict=True))
        del waiting[:size]
        rng.choice([story.checkpoint, story.checkpoint, story.restart, lambda: None])()
    story.checkpoint()
    return story.log, refused, story.engine.clock.now, [each.records for each in story.archives.values()]


@pytest.mark.parametrize("shards", [(0, 1), (0,), (1,)])
@pytest.mark.parametrize("seed", range(12))
def test_alerts_and_stored_bytes_are_those_of_the_rules_alone(seed, shards, monkeypatch):
    passed_on = []

    def counting(*arguments):
        for event, arrival in routine.unusual(*arguments):
            passed_on.append(event)
            yield event, arrival

    monkeypatch.setattr(engine, "unusual", counting)
    with_short_cut = outcome(seed, shards)
    monkeypatch.setattr(engine, "unusual", by_the_rules_alone)
    assert with_short_cut == outcome(seed, shards)
    assert len(passed_on) < 1450, "too few runs were routine to show anything"
