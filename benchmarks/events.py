"""Seeded histories of runs and landings, as (record timestamp, event) pairs in order of publication."""

import random
from itertools import accumulate, count, cycle
from typing import NamedTuple

MINUTE = 60_000
HOUR = 60 * MINUTE
# 25 runs a second over the whole fleet: 2,000,000 of them span 22 hours.
RUN_GAP_MS = 40
FAILED, EMPTY, LATE, DUPLICATED = 0.02, 0.01, 0.01, 0.01
# Under skew, one run in this many is a scheduled one, so that the quietest pipelines stay healthy too.
SKEWED_SCHEDULE = 5
GRACE_MINUTES = 45


class Run(NamedTuple):
    pipeline: str
    run_id: str
    completed_ms: int
    status: str
    max_event_time_ms: int
    rows_written: int


class Landing(NamedTuple):
    pipeline: str
    partition_start_ms: int
    landed_ms: int
    row_count: int
    reconciled: bool
    max_event_time_ms: int


def names(prefix, pipelines):
    return [f"{prefix}_{number:06}" for number in range(pipelines)]


def _turns(prefix, pipelines, skewed, rng):
    schedule = names(prefix, pipelines)
    rng.shuffle(schedule)
    weights = list(accumulate(1 / rank for rank in range(1, pipelines + 1)))
    yield from schedule
    for name in cycle(schedule):
        yield name
        if skewed:
            yield from rng.choices(schedule, cum_weights=weights, k=SKEWED_SCHEDULE - 1)


def runs(events, pipelines, end_ms, seed, skewed=False, prefix="job"):
    """Exactly `events` records. A late or repeated one comes up to three of its pipeline's turns later."""
    rng = random.Random(seed)
    chance = rng.random
    turns = _turns(prefix, pipelines, skewed, rng)
    postponed = {}
    slot = 0
    for number in count():
        while slot in postponed and slot < events:
            yield end_ms - (events - slot) * RUN_GAP_MS, postponed.pop(slot)
            slot += 1
        if slot == events:
            return
        stamp = end_ms - (events - slot) * RUN_GAP_MS
        # Each pipeline starts with a good run, so that every engine has a watermark to report for it.
        outcome, delivery = (chance(), chance()) if number >= pipelines else (1, 1)
        completed = stamp - int(chance() * RUN_GAP_MS)
        run = Run(
            next(turns),
            f"run-{number:09}",
            completed,
            "failed" if outcome < FAILED else "success",
            completed - int(chance() * MINUTE),
            0 if outcome < FAILED + EMPTY else 1 + int(chance() * 100_000),
        )
        if delivery < LATE + DUPLICATED:
            later = slot + 1 + int(chance() * 3 * pipelines)
            while later in postponed:
                later += 1
            postponed[later] = run
        if delivery >= LATE:
            yield stamp, run
            slot += 1


def landings(events, pipelines, end_ms, seed):
    """About `events` records: one per pipeline and hour, leaving out those that land after `end_ms`."""
    rng = random.Random(seed)
    chance = rng.random
    tables = names("table", pipelines)
    hours = max(2, round(events / pipelines))
    for hour in range(hours):
        closed = (end_ms // HOUR - hours + 1 + hour) * HOUR
        records = []
        for table in tables:
            late = hour > 0 and chance() < LATE
            minutes = GRACE_MINUTES + 2 + chance() * 10 if late else 2 + chance() * 18
            landed = closed + int(minutes * MINUTE)
            rows = 0 if hour > 0 and chance() < EMPTY else 1 + int(chance() * 100_000)
            newest = closed - 1 - int(chance() * MINUTE)
            landing = Landing(table, closed - HOUR, landed, rows, chance() > 0.002, newest)
            records.append((landed + 20, landing))
            if chance() < DUPLICATED:
                records.append((landed + MINUTE, landing))
        yield from sorted(record for record in records if record[0] <= end_ms)
