"""Drives the core with compact timelines. Times are minutes after START, which is a Monday at 00:00 UTC."""

from datetime import UTC, datetime
from itertools import repeat

from tracker.core.engine import Engine
from tracker.core.views import slis_of, status_of
from tracker.formats.contracts import parse_contracts
from tracker.model.commands import Snooze
from tracker.model.events import Landing, Observation, Run
from tracker.model.times import MINUTE, to_ms

START = to_ms(datetime(2026, 9, 7, tzinfo=UTC))
HOUR, DAY = 60, 1440


def ms(minutes):
    return None if minutes is None else START + round(minutes * MINUTE)


def minutes(instant):
    return (instant - START) / MINUTE


def run(at, data=None, rows=1, status="success", name="p", id=None, backfill=False):
    return Run(name, id or f"r{at}", ms(at), status, ms(data), rows, backfill)


def landing(start, at, rows=100, name="p", data=None, **fields):
    return Landing(name, ms(start), ms(at), rows, max_event_time_ms=ms(data), **fields)


def seen(at, data=None, name="p", **fields):
    return Observation(name, ms(at), ms(data), **fields)


def snooze(at, until, pattern="p", id="s1"):
    return Snooze(id, pattern, ms(at), ms(until), "testing")


def contract(levels, **keys):
    """One pipeline, called p."""
    more = "".join(f", {key}: {value}" for key, value in keys.items())
    return f"pipelines: {{p: {{service_levels: {{{levels}}}{more}}}}}"


class MemoryArchive:
    def __init__(self):
        self.records = {}

    def scan(self, start, end):
        return iter(sorted(item for item in self.records.items() if start <= item[0] < end))

    def last(self, start, end):
        return max(self.scan(start, end), default=None)

    def write(self, records):
        self.records = {key: value for key, value in (self.records | records).items() if value is not None}


class Story:
    """A live tracker whose shell is always caught up."""

    def __init__(self, contracts, start=0, shards=(0,), shard_count=1, **settings):
        self.contracts = parse_contracts(contracts)
        self.archives = {shard: MemoryArchive() for shard in shards}
        self.settings = {"shard_count": shard_count, **settings}
        self.log = []
        self._open(ms(start))

    def _open(self, now):
        self.engine = Engine(self.contracts, now, wall=now, archives=self.archives, **self.settings)

    def send(self, *events, at=None):
        """Each event arrives at its own time, or all of them at `at`. Gives the refusals."""
        refused = []
        for batch in [events] if at is not None else [[event] for event in events]:
            arrival = ms(at) if at is not None else _own_time(batch[0])
            refused += self.engine.apply(batch, repeat(arrival))
        self.engine.advance(self.engine.clock.now)
        return [reason for _, reason in refused]

    def until(self, minute):
        self.engine.advance(ms(minute))
        return self

    def reload(self, contracts):
        self.contracts = parse_contracts(contracts)
        self.engine.set_contracts(self.contracts)
        self.engine.apply(self.engine.take_commands(), repeat(self.engine.clock.now))
        self.engine.advance(self.engine.clock.now)

    def checkpoint(self):
        for shard, changes in self.engine.collect().items():
            self.archives[shard].write(changes.records)
            self.log += changes.alerts
        self.engine.stored()

    def restart(self):
        self.checkpoint()
        self._open(self.engine.clock.now)
        self.engine.advance(self.engine.clock.now)

    def alerts(self, type=None, **wanted):
        self.log += self.engine.take_alerts()
        found = [alert for alert in self.log if type in (None, alert.type)]
        return [a for a in found if all(getattr(a, key) == value for key, value in wanted.items())]

    def told(self, type=None, **wanted):
        """The state and time of each record."""
        return [(alert.state, minutes(alert.at_ms)) for alert in self.alerts(type, **wanted)]

    def pages(self):
        return [(alert.pipeline, alert.type, minutes(alert.at_ms)) for alert in self.alerts(page=True)]

    def status(self, name="p"):
        return status_of(self.engine.pipelines[name], self.engine.clock.now)

    def watermark(self, name="p"):
        found = self.status(name).watermark_ms
        return found and minutes(found)

    def sli(self, indicator, name="p"):
        found = slis_of(self.engine.pipelines[name], self.engine.clock.now)[indicator]
        return found.good, found.total


def _own_time(event):
    names = ("completed_ms", "landed_ms", "observed_ms", "declared_ms", "created_ms", "at_ms")
    return next(getattr(event, name) for name in names if hasattr(event, name))
