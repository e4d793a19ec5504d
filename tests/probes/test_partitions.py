from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.probes.rig import at
from tracker.model.probes import Reconciliation
from tracker.probes.memory import Memory
from tracker.probes.partitions import reconciles

CONTROL = "SELECT sum(amount) FROM ledger WHERE ts >= :start AND ts < :end"
RECONCILE = f"reconcile: {{sum: amount, tolerance: 1%, control: '{CONTROL}'}}"


def contract(sql="", partitions="every: hour, grace: 10m", more="", timezone="UTC", lookback="3h"):
    return f"""
pipelines:
  orders:
    timezone: {timezone}
    service_levels: {{partitions: {{{partitions}}}, {more}}}
    probe: {{sql: {{url: "${{DB}}", watermark: false, partition_field: ts, lookback: {lookback}, {sql}}}}}
"""


def create(database):
    for table in ("orders", "ledger"):
        database.execute(f"CREATE TABLE {table} (ts timestamp, shard text, amount numeric, loaded timestamp)")
    return database


def load(database, time, amount=100, shard="a", table="orders", loaded="00:00", day="2026-03-10"):
    row = f"'{day} {time}:00', '{shard}', {amount}, '2026-03-10 {loaded}:00'"
    database.execute(f"INSERT INTO {table} VALUES ({row})")


def versions(landings):
    return [(each.partition_start_ms, each.landed_ms, each.row_count, each.backfill) for each in landings]


@pytest.fixture
def db(sqlite):
    return create(sqlite)


@pytest.fixture
async def watching(rig, db):
    """A probe that has watched since 09:30. The partition of 09:00 is due at 10:10."""
    assert await rig.start(contract(), "09:30", DB=db.url).look() == []
    return rig


async def test_a_partition_reports_its_rows_shards_and_reconciliation(rig, database):
    create(database)
    for time, shard in (("08:59", "a"), ("09:00", "a"), ("09:30", "a"), ("09:59", "b"), ("10:00", "c")):
        load(database, time, shard=shard)
    load(database, "09:15", 302, table="ledger")
    rig.start(contract(f"shard_field: shard, {RECONCILE}", lookback="5m"), "10:09", DB=database.url)
    landing = next(each for each in await rig.look("10:10") if not each.backfill)
    assert (landing.partition_start_ms, landing.landed_ms) == (at("09:00"), at("10:10"))
    assert (landing.row_count, landing.shard_count, landing.reconciled) == (3, 2, True)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("timestamp", ["'2026-03-28 23:59:59'", "'2026-03-29 00:00:00'", "'2026-03-30 00:00:00'"]),
        ("timestamptz", ["'2026-03-28 22:59:59Z'", "'2026-03-28 18:00:00-05:00'", "'2026-03-29 22:00:00Z'"]),
        ("text", ["'2026-03-29T01:59:59+03:00'", "'2026-03-28T23:00:00Z'", "'2026-03-29T22:00:00Z'"]),
        ("date", ["'2026-03-28'", "'2026-03-29'", "'2026-03-30'"]),
        ("integer", [20260328, 20260329, 20260330]),
        ("bigint", [at("2026-03-28 23:00") - 1, at("2026-03-28 23:00"), at("2026-03-29 22:00")]),
    ],
)
async def test_a_local_day_of_23_hours_holds_its_own_rows_only(rig, database, kind, values):
    rows = ", ".join(f"({value})" for value in values)
    database.execute(f"CREATE TABLE orders (ts {kind}); INSERT INTO orders VALUES {rows}")
    text = contract(partitions="every: day", timezone="Europe/Berlin")
    rig.start(text, "2026-03-29 21:00", DB=database.url)
    landing = (await rig.look("2026-03-29 22:00"))[0]
    assert versions([landing]) == [(at("2026-03-28 23:00"), at("2026-03-29 22:00"), 1, False)]


async def test_hourly_partitions_on_a_date_column_are_an_error(rig, sqlite):
    sqlite.execute("CREATE TABLE orders (ts); INSERT INTO orders VALUES ('2026-03-10')")
    assert await rig.start(contract(), "09:30", DB=sqlite.url).look() == []
    assert "holds dates" in rig.checks[0].error


async def test_the_probe_wakes_at_the_deadline_and_dates_what_it_finds_to_it(watching, db):
    assert await watching.look("10:09:30") == []
    assert watching.checks[0].next_run(at("10:10:30")) == at("10:10")
    load(db, "09:05")
    assert versions(await watching.look("10:10:00.040")) == [(at("09:00"), at("10:10"), 1, False)]


async def test_a_partition_that_was_absent_at_its_deadline_is_late_even_across_a_restart(watching, db):
    assert await watching.look("10:10") == []
    load(db, "09:05")
    watching.start(contract(), "10:10:05", DB=db.url)
    assert versions(await watching.look()) == [(at("09:00"), at("10:10:05"), 1, False)]


async def test_only_a_change_makes_a_new_version(watching, db):
    load(db, "09:05")
    assert versions(await watching.look("10:02")) == [(at("09:00"), at("10:02"), 1, False)]
    assert await watching.look("10:10") == []
    assert await watching.start(contract(), "10:20", DB=db.url).look() == []
    load(db, "09:06")
    assert versions(await watching.look("10:30")) == [(at("09:00"), at("10:30"), 2, False)]
    db.execute("DELETE FROM orders")
    assert versions(await watching.look("10:40")) == [(at("09:00"), at("10:40"), 0, False)]


async def test_a_gap_in_the_probes_service_makes_no_partition_late_or_incomplete(watching, db):
    load(db, "09:05")
    await watching.look("10:02")
    load(db, "09:06")
    load(db, "10:05")
    assert sorted(versions(await watching.start(contract(), "18:00", DB=db.url).look())) == [
        (at("09:00"), at("10:10"), 2, False),
        (at("10:00"), at("11:10"), 1, False),
    ]


async def test_after_a_gap_the_tables_own_load_time_decides(watching, db):
    load(db, "09:05", loaded="10:25")
    watching.start(contract("landed_field: loaded"), "11:00", DB=db.url)
    assert versions(await watching.look()) == [(at("09:00"), at("10:25"), 1, False)]


@pytest.mark.parametrize(("failures", "landed"), [(["10:10"], "10:10"), (["10:10", "10:10:31"], "10:10:40")])
async def test_a_failed_look_is_repeated_and_counts_only_past_the_tolerance(watching, db, failures, landed):
    load(db, "09:05")
    db.execute("ALTER TABLE orders RENAME TO away")
    assert await watching.look(failures[0]) == []
    assert watching.checks[0].next_run(at("10:11")) == at("10:10:02")
    for time in failures[1:]:
        await watching.look(time)
    db.execute("ALTER TABLE away RENAME TO orders")
    assert versions(await watching.look("10:10:40")) == [(at("09:00"), at(landed), 1, False)]


async def test_partitions_from_before_the_probes_time_are_backfills(watching, db):
    load(db, "09:05")
    watching.memory = Memory()
    watching.start(contract(), "10:30", DB=db.url)
    assert versions(await watching.look()) == [(at("09:00"), at("10:30"), 1, True)]


async def test_a_longer_lookback_does_not_turn_a_late_partition_punctual(watching, db):
    for time in ("10:10", "14:00", "14:01"):
        await watching.look(time)
    load(db, "09:05")
    watching.start(contract(lookback="1d"), "14:02", DB=db.url)
    assert versions(await watching.look()) == [(at("09:00"), at("14:02"), 1, True)]


async def test_a_monthly_partition_is_awaited_beyond_the_lookback(rig, db):
    rig.start(contract(partitions="every: '0 0 1 * *'"), "2026-02-28 12:00", DB=db.url)
    for time in ("2026-03-01 00:00", "2026-03-05 00:00", "2026-03-09 00:00"):
        assert await rig.look(time) == []
    load(db, "09:05", day="2026-02-03")
    assert versions(await rig.look("12:00")) == [(at("2026-02-01 00:00"), at("12:00"), 1, False)]


async def test_last_weeks_partition_is_sent_as_the_baseline(rig, db):
    load(db, "09:05")
    load(db, "09:05", day="2026-03-03")
    rig.start(contract(partitions="every: hour, min_volume_ratio: 0.9"), "09:30", DB=db.url)
    assert versions(await rig.look("10:00"))[1:] == [(at("2026-03-03 09:00"), at("10:00"), 1, True)]


async def test_an_empty_partition_lands_only_where_the_contract_allows_it(rig, db):
    rig.start(contract(more="row_count: {allow_empty: true}", lookback="1m"), "10:09", DB=db.url)
    assert (at("09:00"), at("10:10"), 0, False) in versions(await rig.look("10:10"))


async def test_a_failing_control_query_leaves_correctness_unknown_until_it_answers(rig, db):
    load(db, "09:05")
    load(db, "09:05", 102, table="ledger")
    db.execute("ALTER TABLE ledger RENAME TO away")
    (landing,) = await rig.start(contract(RECONCILE), "09:30", DB=db.url).look("10:10")
    assert (landing.landed_ms, landing.reconciled) == (at("10:10"), None)
    assert "ledger" in rig.checks[0].error
    db.execute("ALTER TABLE away RENAME TO ledger")
    assert [each.reconciled for each in await rig.look("10:11")] == [False]
    load(db, "09:06", 2)
    assert [each.reconciled for each in await rig.look("10:12")] == [True]


async def test_a_control_query_cannot_write(rig, postgres):
    load(create(postgres), "09:05")
    postgres.execute("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql")
    text = contract("reconcile: {control: 'SELECT wipe() WHERE :start_ms > 0'}")
    await rig.start(text, "10:10", DB=postgres.url).look()
    assert "read-only" in rig.checks[0].error
    assert postgres.execute("SELECT count(*) FROM orders") == [(1,)]


async def test_only_the_partitions_in_question_are_scanned(rig, postgres):
    postgres.execute("""
        CREATE TABLE orders (ts timestamp, amount numeric);
        INSERT INTO orders VALUES ('2026-03-10 09:05', 1), ('2026-03-01 09:05', 0);
        ALTER TABLE orders RENAME TO stored;
        CREATE VIEW orders AS SELECT ts, 1 / amount AS amount FROM stored""")
    text = contract("reconcile: {sum: amount, control: 'SELECT 1 WHERE :start_ms > 0'}")
    # Summing the older row would divide by zero.
    assert [each.reconciled for each in await rig.start(text, "10:10", DB=postgres.url).look()] == [True]


@given(control=st.integers(-(10**18), 10**18), percent=st.integers(0, 100), sign=st.sampled_from([1, -1]))
def test_a_total_reconciles_up_to_its_tolerance_exactly(control, percent, sign):
    rule = Reconciliation(control="", tolerance=Fraction(percent, 100), relative=True)
    edge = control + sign * abs(control) * rule.tolerance
    assert reconciles(edge, Fraction(control), rule, exact=True)
    assert not reconciles(edge + Fraction(sign, 100), Fraction(control), rule, exact=True)


async def test_floating_point_sums_reconcile_despite_their_rounding(rig, db):
    load(db, "09:05", 0.1)
    load(db, "09:06", 0.2)
    load(db, "09:05", 0.3, table="ledger")
    text = contract(RECONCILE.replace("1%", "0"))
    assert [each.reconciled for each in await rig.start(text, "10:10", DB=db.url).look()] == [True]
