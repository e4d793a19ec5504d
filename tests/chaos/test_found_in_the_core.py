"""Faults in the rules that the harness brought to light, each in its smallest form."""

from itertools import repeat

from tests.support.timeline import Story, contract, ms, run
from tracker.formats.contracts import parse_contracts
from tracker.live.session import AlertsKept, Counters, Session
from tracker.model.times import DAY
from tracker.store.shard import ShardStore


def test_runs_that_arrive_in_one_batch_open_and_resolve_as_they_would_one_by_one():
    story = Story(contract("freshness: 1d"))
    story.send(run(1, data=1), run(2, data=2))
    story.send(run(3, rows=0), run(4, data=4), run(5, rows=0), run(6, data=6), at=6)
    assert story.told() == [("firing", 3), ("resolved", 4), ("firing", 5), ("resolved", 6)]


def test_a_shard_that_is_ahead_of_the_others_is_not_judged_by_their_earlier_clock(tmp_path):
    contracts = parse_contracts(contract("freshness: 5m"))
    stores = {shard: ShardStore(tmp_path / str(shard), durable=False) for shard in (0, 1)}

    def session():
        return Session(contracts, stores, 2, DAY, Counters(), first_clock_ms=ms(0))

    first = session()
    first.engine.clock.wall = 0
    first.engine.apply([run(1, data=1)], repeat(ms(1)))
    first.engine.advance(ms(7))
    first.store(first.prepare(AlertsKept(9, 9)))
    # Too old by the time it arrives, so the breach goes on. Only the pipeline's own shard is checkpointed.
    first.engine.apply([run(10, data=10)], repeat(ms(20)))
    first.engine.advance(ms(21))
    home = first.engine.roster.shard_of("p")
    first.store({home: first.prepare(AlertsKept(9, 9))[home]})

    second = session()
    second.engine.advance(ms(22))
    assert second.engine.take_alerts() == []
    assert "breach" in second.engine.pipelines["p"].state.episodes
