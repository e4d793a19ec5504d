import asyncio
import json
import threading
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from dev.broker import free_port
from tests.probes.rig import at, serving

UPDATE = """http: {url: "${URL}/in", body: '{"stamp": "{stamp}"}'}"""
READ = 'http: {url: "${URL}/out", json_path: stamp}'


def contract(update=UPDATE, read=READ, timeout="5s"):
    return f"""
tracers:
  pulse: {{timeout: {timeout}, update: {{{update}}}}}
pipelines:
  search:
    service_levels: {{freshness: 5m}}
    probe: {{timeout: {timeout}, tracer: {{name: pulse, {read}}}}}
"""


class Pipeline:
    """Passes each write straight to its far end, unless it is broken in some way."""

    def __init__(self):
        self.accepts = self.delivers = self.readable = True
        self.answering = threading.Event()
        self.answering.set()
        self.shown = "{}"

    def __call__(self, request, body):
        if request.path == "/out":
            return (200, self.shown) if self.readable else (500, self.shown)
        self.answering.wait()
        if self.accepts and self.delivers:
            self.shown = body.decode()
        return (200 if self.accepts else 503), ""


@pytest.fixture
async def pipeline(rig):
    pipeline = Pipeline()
    with serving(pipeline) as pipeline.url:
        await rig.start(contract(), URL=pipeline.url).look("10:00")
        yield pipeline


async def excused(rig, *minutes):
    return [(await rig.look(f"10:{minute:02}"))[1].source_stalled for minute in minutes]


async def test_the_stamp_read_back_is_the_watermark(rig, pipeline):
    update, result = await rig.look("10:01:00.250")
    assert (update.pipeline, update.check, update.error) == ("pulse", "tracer", None)
    assert (result.pipeline, result.max_event_time_ms) == ("search", at("10:01:00.250"))
    assert not result.source_stalled


async def test_a_failing_update_is_the_tracers_fault(rig, pipeline):
    pipeline.accepts = False
    update, result = await rig.look("10:01")
    assert update.error == "the server answered 503"
    assert result.source_stalled


async def test_a_pipeline_that_is_stuck_itself_has_no_excuse(rig, pipeline):
    pipeline.delivers = False
    assert await excused(rig, 1) == [False]
    pipeline.accepts = False
    assert await excused(rig, 2, 3) == [False, False]
    rig.start(contract(), URL=pipeline.url)
    assert await excused(rig, 9) == [False]
    pipeline.accepts = True
    assert await excused(rig, 10) == [False]


async def test_after_the_update_recovers_a_pipeline_has_its_threshold_to_follow(rig, pipeline):
    pipeline.accepts = False
    await rig.look("10:09")
    pipeline.accepts, pipeline.delivers = True, False
    assert await excused(rig, 10, 11, 12, 13, 14, 15, 16) == [True] * 6 + [False]


async def test_an_update_that_still_hangs_excuses_a_threshold_that_is_about_to_pass(rig, pipeline):
    update, result = rig.checks
    pipeline.answering.clear()
    hanging = asyncio.create_task(update.run())
    for time, expected in (("10:01:05", False), ("10:04:50", True)):
        rig.now = at(time)
        await result.run()
        assert rig.events[-1].source_stalled is expected
    pipeline.answering.set()
    await hanging


async def test_a_failing_read_is_never_fresh_and_in_time_ends_the_excuse(rig, pipeline):
    pipeline.readable = pipeline.accepts = False
    _, result = await rig.look("10:01")
    assert (result.max_event_time_ms, result.error) == (None, "the server answered 500")
    assert await excused(rig, 2, 6) == [True, False]


@pytest.mark.parametrize(
    ("location", "text", "expected"),
    [
        ("", " 1773136800 \n", at("10:00")),
        ("pattern: 'as of (\\S+)<'", "<p>as of 2026-03-10T11:00:00+01:00</p>", at("10:00")),
        ("json_path: \"$[?@.id == 't'].at\"", '[{"id":"t","at":1773136800000},{"at":2e12}]', at("10:00")),
        ("json_path: a", '{"b": 1}', "the response holds no stamp"),
        ("json_path: a", "<html>", "found something other than JSON"),
        ("json_path: a", '{"a": true}', "found a number that is not a time since the epoch"),
        ("json_path: a", '{"a": "soon"}', "found text that is neither an ISO 8601 time nor an epoch time"),
        pytest.param("", "1" * (8 * 2**20 + 1), "the response is over the limit of 8 MiB", id="huge"),
    ],
)
async def test_a_stamp_is_found_by_path_or_pattern_or_the_read_fails(rig, location, text, expected):
    with serving(lambda request, _: (200, text if request.path == "/" else "")) as url:
        _, result = await rig.start(contract(read=f"http: {{url: '{url}', {location}}}"), URL=url).look()
    assert (result.error or result.max_event_time_ms) == expected


async def test_headers_are_sent_and_redirects_are_not_followed(rig):
    requests = []

    def answer(request, _):
        requests.append((request.path, request.headers["Authorization"], request.headers["Content-Type"]))
        return 302, "", ("Location", "/elsewhere")

    read = 'http: {url: "${URL}/out", headers: {Authorization: "Bearer ${KEY}"}}'
    with serving(answer) as url:
        _, result = await rig.start(contract(read=read), URL=url, KEY="abcde").look()
    assert requests == [("/in", None, "application/json"), ("/out", "Bearer abcde", None)]
    assert "redirects are not followed" in result.error


@pytest.mark.parametrize(("kind", "value"), [("timestamp", ":stamp"), ("bigint", ":stamp_ms")])
async def test_a_stamp_goes_through_sql(rig, database, kind, value):
    database.execute(f"CREATE TABLE tracer (at_time {kind})")
    text = contract(
        f'sql: {{url: "${{DB}}", statement: "UPDATE tracer SET at_time = {value}"}}',
        'sql: {url: "${DB}", query: "SELECT at_time FROM tracer; "}',
    )
    update, result = await rig.start(text, DB=database.url).look("10:00")
    assert "changed no row" in update.error
    assert (result.error, result.max_event_time_ms) == (None, None)
    database.execute("INSERT INTO tracer VALUES (NULL)")
    _, result = await rig.look("10:01:00.250")
    assert result.max_event_time_ms == at("10:01:00.250")


def kafka_contract(broker, topic, timeout="30s"):
    step = f"broker: '{broker}', topic: {topic}, key: tracer"
    update = f"""kafka: {{{step}, value: '{{"at": {{stamp_ms}}}}'}}"""
    return contract(update, f"kafka: {{{step}, json_path: at}}", timeout)


@asynccontextmanager
async def started(client):
    await client.start()
    try:
        yield client
    finally:
        await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())


async def test_a_stamp_goes_through_kafka_past_other_keys_and_aborted_records(rig, broker, app_id):
    update, result = await rig.start(kafka_contract(broker, app_id)).look("10:00")
    assert update.error == result.error == f"the topic {app_id} does not exist"
    async with started(AIOKafkaAdminClient(bootstrap_servers=broker)) as admin:
        await admin.create_topics([NewTopic(app_id, 3, 1)])
    async with asyncio.timeout(60):
        while (await rig.look("10:01"))[1].max_event_time_ms != at("10:01"):
            await asyncio.sleep(0.1)
    assert (await rig.look("10:02"))[1].max_event_time_ms == at("10:02")
    later = json.dumps({"at": at("11:00")}).encode()
    async with started(AIOKafkaProducer(bootstrap_servers=broker, transactional_id=app_id)) as producer:
        async with producer.transaction():
            await producer.send_and_wait(app_id, later, b"other")
        await producer.begin_transaction()
        await producer.send_and_wait(app_id, later, b"tracer")
        await producer.abort_transaction()
    for checks in (rig.checks, rig.start(kafka_contract(broker, app_id)).checks):
        await checks[1].run()
        assert (rig.events[-1].error, rig.events[-1].max_event_time_ms) == (None, at("10:02"))


async def test_an_absent_broker_fails_both_steps(rig):
    seen = await rig.start(kafka_contract(f"127.0.0.1:{free_port()}", "t", "2s")).look()
    assert [bool(each.error) for each in seen] == [True, True]
