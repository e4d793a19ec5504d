import asyncio
import socket
import subprocess
import sys

import pytest

from tests.probes.rig import at
from tests.support.postgres import PASSWORD


def contract(sql="", field="ts", timezone="UTC", probe="", name="orders"):
    return f"""
pipelines:
  {name}:
    timezone: {timezone}
    service_levels: {{freshness: {{threshold: 1h, field: {field}}}}}
    probe: {{sql: {{url: "${{DB}}", {sql}}}, {probe}}}
"""


async def watermark(rig, database, **settings):
    (seen,) = await rig.start(contract(**settings), "12:00", DB=database.url).look()
    assert seen.error is None
    return seen.max_event_time_ms


@pytest.mark.parametrize(
    ("kind", "older", "newer", "expected"),
    [
        ("timestamp", "'2026-03-10 09:00:00'", "'2026-03-10 11:30:00'", "10:30"),
        ("timestamptz", "'2026-03-10 15:00:00+05:30'", "'2026-03-10 10:30:00+00:00'", "10:30"),
        ("date", "'2026-03-08'", "'2026-03-10'", "2026-03-09 23:00"),
        ("text", "'2026-03-10T12:00:00+03:00'", "'2026-03-10 10:30:00Z'", "10:30"),
        ("bigint", at("09:00"), at("10:30"), "10:30"),
        ("bigint", at("09:00") // 1000, at("10:30") // 1000, "10:30"),
        ("integer", 20260308, 20260310, "2026-03-09 23:00"),
    ],
)
async def test_the_watermark_is_the_newest_time_however_it_is_stored(
    rig, database, kind, older, newer, expected
):
    database.execute(
        f"CREATE TABLE orders (ts {kind}); INSERT INTO orders VALUES ({older}), ({newer}), (NULL)"
    )
    assert await watermark(rig, database, timezone="Europe/Berlin") == at(expected)
    assert (await rig.look())[0].max_event_time_ms == at(expected)


async def test_a_naive_column_can_have_a_zone_other_than_the_contracts(rig, sqlite):
    sqlite.execute("CREATE TABLE orders (ts); INSERT INTO orders VALUES ('2026-03-10 11:30')")
    assert await watermark(rig, sqlite, sql="timezone: UTC", timezone="Europe/Berlin") == at("11:30")


async def test_the_watermark_follows_the_table_from_empty_forwards_and_back(rig, database):
    database.execute("CREATE TABLE orders (ts timestamp)")
    assert await watermark(rig, database) is None
    database.execute("INSERT INTO orders VALUES ('2026-03-10 09:00:00'), ('2026-03-10 11:00:00')")
    assert (await rig.look())[0].max_event_time_ms == at("11:00")
    database.execute("DELETE FROM orders WHERE ts > '2026-03-10 10:00:00'")
    assert (await rig.look())[0].max_event_time_ms == at("09:00")


async def test_odd_names_and_values_stay_names_and_values(rig, database):
    table = '"Order ""list""; :x 5%"'
    database.execute(
        f"""CREATE TABLE {table} ("select" timestamp, "Shop %" text, n integer); INSERT INTO {table} VALUES
        ('2026-03-10 09:00:00', 'x'' OR ''1''=''1', 7), ('2026-03-10 11:00:00', 'other', 7)"""
    )
    sql = """table: 'Order "list"; :x 5%', where: {"Shop %": "x' OR '1'='1", n: 7}"""
    assert await watermark(rig, database, sql=sql, field="select") == at("09:00")


async def test_a_pipeline_named_after_its_table_needs_no_table_key(rig, postgres):
    postgres.execute("CREATE TABLE orders AS SELECT timestamp '2026-03-10 09:00' AS ts")
    assert await watermark(rig, postgres, name="postgres.public.orders") == at("09:00")


async def test_a_missing_column_is_an_error_and_no_watermark(rig, database):
    database.execute("CREATE TABLE orders (ts timestamp); INSERT INTO orders VALUES ('2026-03-10 09:00:00')")
    (seen,) = await rig.start(contract(field="Stamp"), DB=database.url).look()
    assert "Stamp" in seen.error
    assert seen.max_event_time_ms is None


async def test_a_missing_file_is_an_error_and_is_not_created(rig, sqlite, duck):
    for database in (sqlite, duck):
        (seen,) = await rig.start(contract(), DB=database.url).look()
        assert seen.error
        assert not database.path.exists()


async def test_a_duckdb_file_is_waited_for_while_written_and_left_unlocked(rig, duck):
    script = f"""
import duckdb, time
file = duckdb.connect({str(duck.path)!r})
print(flush=True)
time.sleep(0.3)
file.execute("CREATE OR REPLACE TABLE orders AS SELECT timestamp '2026-03-10 09:00' AS ts")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert await watermark(rig, duck) == at("09:00")
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("connections", "rounds"), [(40, 1), (4, 2)])
async def test_locked_tables_time_out_and_hold_up_no_other(rig, postgres, connections, rounds):
    """With fewer connections than locked tables, the free one waits once, but does not fail."""
    postgres.execute("CREATE TABLE locked (ts date); CREATE TABLE free AS SELECT current_date AS ts")
    stuck = "".join(f"  stuck{n}: {{probe: {{sql: {{table: locked}}}}}}\n" for n in range(4))
    text = f"""
defaults: {{service_levels: {{freshness: {{field: ts}}}}, probe: {{timeout: 1s, sql: {{url: "${{DB}}"}}}}}}
pipelines:\n{stuck}  free: {{}}"""
    rig.start(text, max_connections=connections, DB=postgres.url)
    with postgres.connect(autocommit=False) as holder:
        holder.execute("LOCK TABLE locked")
        for _ in range(rounds):
            rig.events.clear()
            await asyncio.gather(*(check.run() for check in rig.checks))
            assert [each.pipeline for each in rig.events if not each.error] == ["free"]
        assert [each.error for each in rig.events] == [None] + ["timed out after 1s"] * 4
        async with asyncio.timeout(10):
            while postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"):
                await asyncio.sleep(0.05)
    assert [each.error for each in await rig.look()] == [None] * 5


async def test_a_server_that_never_answers_times_out(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://me@127.0.0.1:{silent.getsockname()[1]}/db"
        (seen,) = await rig.start(contract(probe="timeout: 200ms"), DB=url).look()
    assert seen.error == "timed out after 200ms"


async def test_an_endless_query_on_a_file_is_interrupted_and_frees_its_connection(rig, sqlite, duck):
    endless = "WITH RECURSIVE n(ts) AS (SELECT 1 UNION ALL SELECT ts FROM n) SELECT ts FROM n"
    for database in (sqlite, duck):
        database.execute(f"CREATE VIEW orders AS {endless}; CREATE TABLE fine (ts date)")
        text = contract(probe="timeout: 200ms") + contract(name="fine").removeprefix("\npipelines:")
        seen = await rig.start(text, max_connections=1, DB=database.url).look()
        assert [each.error for each in seen] == ["timed out after 200ms", None]


async def test_a_password_is_quoted_into_its_url_and_kept_out_of_errors(rig, postgres):
    postgres.execute("CREATE TABLE orders (ts date)")
    text = contract().replace("${DB}", f"postgres://tester:${{PW}}@127.0.0.1:{postgres.port}/postgres")
    assert (await rig.start(text, PW=PASSWORD).look())[0].error is None
    (seen,) = await rig.start(text, PW="tester").look()
    assert "authentication failed" in seen.error
    assert "tester" not in seen.error
