"""The core against an independent statement of the rules in SQL, under any order, repetition and restarts."""

import sqlite3
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.timeline import Story, contract, minutes, ms, run
from tracker.core import timeline
from tracker.model.events import Landing
from tracker.model.times import HOUR, MINUTE, to_ms


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    """So that a few dozen events are enough to seal, split and reopen blocks."""
    monkeypatch.setattr(timeline, "TAIL_ROWS", 2)
    monkeypatch.setattr("tracker.core.runlog.SEALED_ROWS", 2)
    monkeypatch.setattr(timeline, "BLOCK_ROWS", 4)


def deliver(story, events, at, random):
    """Shuffled and repeated, in random batches, with checkpoints, restarts and pauses between them."""
    waiting = events + random.choices(events, k=len(events) // 2)
    random.shuffle(waiting)
    while waiting:
        size = random.randint(1, 6)
        story.send(*waiting[:size], at=at)
        del waiting[:size]
        at += random.choice([0, 0, 0.001, 0.1])
        random.choice([story.checkpoint, story.restart, lambda: None])()


RUNS_SQL = """
WITH ranked AS (
  SELECT *, row_number() OVER (
    PARTITION BY id, at
    ORDER BY ok, rows IS 0 DESC, backfill DESC, coalesce(data, -1e9)
  ) AS rank FROM runs
), distinct_runs AS (SELECT * FROM ranked WHERE rank = 1),
usable AS (SELECT * FROM distinct_runs WHERE ok AND NOT backfill AND data <= at + 5),
moving AS (SELECT * FROM usable WHERE rows IS NOT 0 OR :allow_empty)
SELECT
  coalesce(
    (SELECT CASE WHEN :highest THEN (SELECT max(data) FROM moving) ELSE data END
     FROM moving ORDER BY at DESC, data DESC LIMIT 1),
    (SELECT data FROM usable ORDER BY at, data DESC LIMIT 1)),
  (SELECT count(*) FROM distinct_runs WHERE ok AND rows IS 0),
  (SELECT count(*) FROM distinct_runs WHERE ok),
  (SELECT count(*) FROM distinct_runs)
"""

runs = st.tuples(
    st.sampled_from("ab"),
    st.integers(1, 30),
    st.booleans() | st.just(True),
    st.none() | st.integers(1, 40),
    st.sampled_from([None, 0, 0, 7]),
    st.sampled_from([False, False, False, True]),
)


@settings(max_examples=300)
@given(
    st.lists(runs, min_size=1, max_size=40), st.booleans(), st.booleans(), st.randoms(use_true_random=True)
)
def test_watermark_breach_and_counts_equal_sql(rows, allow_empty, highest, random):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE runs (id, at, ok, data, rows, backfill)")
    database.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)
    options = {"allow_empty": allow_empty, "highest": highest}
    watermark, silent, good, total = database.execute(RUNS_SQL, options).fetchone()
    choice = "highest" if highest else "latest"
    levels = f"freshness: {{threshold: 30m, watermark: {choice}}}, row_count: {{allow_empty: {allow_empty}}}"
    story = Story(contract(levels))
    events = [
        run(at, data, count, "success" if ok else "failed", id=id, backfill=backfill)
        for id, at, ok, data, count, backfill in rows
    ]
    deliver(story, events, 30, random)
    status = story.until(45).status()
    assert (story.watermark(), status.silent_success_runs) == (watermark, silent)
    assert story.sli("availability") == (good, total)
    assert status.in_breach == (45 - (watermark or 0) > 30)
    assert_well_formed(story.alerts())


def assert_well_formed(alerts):
    assert len({alert.id for alert in alerts}) == len(alerts)
    by_episode = {}
    for alert in alerts:
        by_episode.setdefault(alert.episode, []).append(alert)
    for records in by_episode.values():
        assert records[0].state == "firing"
        assert all(each.state == "firing" for each in records[:-1])
        assert sum(each.page for each in records) <= 1


PARTITIONS_SQL = """
WITH ranked AS (
  SELECT *, row_number() OVER (
    PARTITION BY start, landed
    ORDER BY reconciled IS 0 DESC, coalesce(shards, 1e9), coalesce(rows, 1e9), backfill
  ) AS rank FROM landings
), versions AS (SELECT * FROM ranked WHERE rank = 1),
origin AS (SELECT min(landed) AS at FROM landings WHERE NOT backfill),
due AS (
  SELECT s.* FROM schedule s, origin
  WHERE s.deadline > :now - :window AND s.deadline <= :now
    AND (s.deadline > origin.at OR (s.deadline >= origin.at - 86400000
         AND EXISTS (SELECT 1 FROM versions v WHERE v.start = s.start AND NOT v.backfill)))
),
visible AS (
  SELECT v.*, (SELECT rows FROM versions b WHERE b.start = d.week_before ORDER BY landed DESC LIMIT 1)
    AS baseline
  FROM due d JOIN versions v USING (start)
  WHERE v.landed >= coalesce(
    (SELECT max(landed) FROM versions e WHERE e.start = d.start AND e.landed <= d.deadline), 0)
),
judged AS (
  SELECT
    EXISTS (SELECT 1 FROM versions v WHERE v.start = d.start) AS landed,
    EXISTS (SELECT 1 FROM versions v WHERE v.start = d.start AND v.landed <= d.deadline) AS fresh,
    NOT EXISTS (SELECT 1 FROM visible v WHERE v.start = d.start AND reconciled IS 0) AS correct,
    NOT EXISTS (SELECT 1 FROM visible v WHERE v.start = d.start
                AND (shards < 3 OR rows = 0 OR rows > 150 OR rows * 10 < baseline * 9)) AS covered
  FROM due d
)
SELECT count(*), total(landed), total(fresh), total(landed AND correct), total(landed AND covered),
       total(fresh AND correct AND covered)
FROM judged
"""

CLOCK_CHANGES = [
    ("Europe/Berlin", "2026-10-25"),
    ("Europe/Berlin", "2027-03-28"),
    ("America/New_York", "2026-11-01"),
    ("Asia/Kolkata", "2026-11-01"),
]


def schedule_table(zone, day, every):
    """Start, deadline and the start a week before, for twelve days around the clock change."""
    first = datetime.fromisoformat(day).replace(tzinfo=zone) - timedelta(days=9)
    if every == "day":
        starts = [first + timedelta(days=n) for n in range(12)]
        deadlines = [to_ms(start + timedelta(days=1, hours=7)) for start in starts]
    else:
        starts = [(first.astimezone(UTC) + timedelta(hours=n)).astimezone(zone) for n in range(12 * 24)]
        deadlines = [to_ms(start) + HOUR + 10 * MINUTE for start in starts]
    return [(to_ms(s), d, to_ms(s - timedelta(days=7))) for s, d in zip(starts, deadlines, strict=True)]


landings = st.tuples(
    st.integers(0, 11),
    st.sampled_from([-30, -5, 0, 0, 1, 40, 2000]),
    st.sampled_from([None, 0, 80, 90, 100, 100, 200]),
    st.sampled_from([None, True, True, False]),
    st.sampled_from([None, 3, 3, 2]),
    st.sampled_from([False, False, False, True]),
)


@settings(max_examples=120)
@given(
    st.lists(landings, min_size=1, max_size=30),
    st.sampled_from(CLOCK_CHANGES),
    st.sampled_from(["hour", "day"]),
    st.sampled_from([4, 30]),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_partition_slis_equal_sql_across_clock_changes(drawn, change, every, window_days, promptly, random):
    schedule = schedule_table(ZoneInfo(change[0]), change[1], every)
    # Hourly: the six hours around the change, and the same hours a week before.
    chosen = schedule if every == "day" else schedule[48:54] + schedule[216:222]
    now = schedule[-1][1] + 5 * MINUTE
    rows = [(chosen[n][0], min(chosen[n][1] + late * MINUTE, now), *rest) for n, late, *rest in drawn]
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE schedule (start, deadline, week_before)")
    database.execute("CREATE TABLE landings (start, landed, rows, reconciled, shards, backfill)")
    database.executemany("INSERT INTO schedule VALUES (?, ?, ?)", schedule)
    database.executemany("INSERT INTO landings VALUES (?, ?, ?, ?, ?, ?)", rows)
    bounds = {"now": now, "window": window_days * 24 * HOUR}
    due, landed, fresh, correct, covered, good = database.execute(PARTITIONS_SQL, bounds).fetchone()

    deadline = "due_at: '07:00', due_day: 1" if every == "day" else "grace: 10m"
    promise = (
        f"every: {every}, {deadline}, shards: 3, min_volume_ratio: 0.9, window: {window_days}d, target: 0.9"
    )
    levels = f"partitions: {{{promise}}}, row_count: {{max_rows: 150}}"
    story = Story(contract(levels, timezone=change[0]), start=minutes(schedule[0][0]))
    events = [Landing("p", *row[:5], backfill=row[5]) for row in rows]
    if promptly:
        story.send(*sorted(events, key=lambda each: each.landed_ms))
    else:
        deliver(story, events, minutes(now), random)
    story.until(minutes(now) + 10)
    assert story.sli("freshness") == (fresh, due)
    assert story.sli("correctness") == (correct, landed)
    assert story.sli("coverage") == (covered, landed)
    assert story.sli("combined") == (good, due)
    assert_well_formed(story.alerts())


@settings(max_examples=100)
@given(st.lists(runs, min_size=1, max_size=40), st.randoms(use_true_random=True))
def test_restarts_change_no_alert(rows, random):
    levels = "freshness: {threshold: 4m, warn: 2m}, availability: 0.8, row_count: {min_rows: 3}"
    steady, restarted = Story(contract(levels)), Story(contract(levels))
    for id, at, ok, data, count, backfill in sorted(rows, key=lambda row: row[1]):
        event = run(at, data, count, "success" if ok else "failed", id=id, backfill=backfill)
        steady.send(event)
        restarted.send(event)
        if random.random() < 0.5:
            restarted.restart()
    assert restarted.until(60).alerts() == steady.until(60).alerts()
    assert all(alert.at_ms <= ms(60) for alert in steady.alerts())
