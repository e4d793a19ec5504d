"""topics/ says what the code does."""

import json
import subprocess
from datetime import UTC

import msgspec
import pytest
import yaml
from jsonschema import Draft7Validator

from tests.support.processes import EXAMPLES, Tracker, now_ms, wait_for
from tests.support.servers import program
from topics.generate import FOLDER, files
from tracker.formats.native import Record, decode_events
from tracker.formats.openlineage.wire import LineageEvent, parse
from tracker.model.commands import Handover, Snooze
from tracker.model.events import Landing, Observation, Run
from tracker.stream.cluster import Topics
from tracker.stream.topics import SETTINGS

SCHEMAS = {path.stem: json.loads(path.read_text()) for path in (FOLDER / "schemas").glob("*.json")}
CHANNELS = yaml.safe_load((FOLDER / "asyncapi.yaml").read_text())["channels"]
INPUTS = {"run": Run, "landing": Landing, "observation": Observation}


def validate(name, value):
    Draft7Validator(SCHEMAS[name]).validate(value)


def decoded(event):
    return decode_events([json.dumps(event).encode()], lambda pipeline: UTC).events


def test_the_generated_files_are_up_to_date():
    stale = [name for name, text in files().items() if (FOLDER / name).read_text() != text]
    assert not stale, "run: python -m topics.generate"


def test_every_topic_has_a_channel_and_every_schema_is_valid_and_used():
    addresses = {role: channel["address"] for role, channel in CHANNELS.items()}
    assert addresses == {role: getattr(Topics.of(), role) for role in SETTINGS}
    messages = [message for channel in CHANNELS.values() for message in channel["messages"].values()]
    used = {message["payload"]["$ref"] for message in messages if "payload" in message}
    assert used == {f"schemas/{name}.json" for name in SCHEMAS}
    for schema in SCHEMAS.values():
        Draft7Validator.check_schema(schema)


def test_the_input_schemas_name_exactly_the_fields_that_are_read():
    assert {field for name in INPUTS for field in SCHEMAS[name]["properties"]} == set(
        Record.__struct_fields__
    )
    assert set(SCHEMAS["lineage"]["properties"]) == set(LineageEvent.__struct_encode_fields__)


@pytest.mark.parametrize("name", INPUTS)
def test_a_schema_and_the_decoder_agree_on_each_field_left_out_null_or_out_of_range(name):
    (example,) = SCHEMAS[name]["examples"]
    (event,) = decoded(example)
    assert type(event) is INPUTS[name]
    is_valid = Draft7Validator(SCHEMAS[name]).is_valid
    for whole in (example, msgspec.to_builtins(event)):
        variants = [whole, *({key: whole[key] for key in whole if key != gone} for gone in whole)]
        variants += [whole | {key: odd} for key in whole for odd in (None, -2, [], "x" * 513)]
        # Which words are statuses, and what is a date, is beyond a schema.
        for variant in (each for each in variants if each.get("status") != "x" * 513):
            assert is_valid(variant) == bool(decoded(variant)), variant


def test_the_examples_are_valid():
    for name in ("run", "landing"):
        for line in (EXAMPLES / "harborlight" / f"{name}s.jsonl").read_text().splitlines():
            validate(name, json.loads(line))
    (example,) = SCHEMAS["lineage"]["examples"]
    validate("lineage", example)
    assert parse(json.dumps(example).encode()).outputs[0].output_facets.watermark.max_event_time


def test_commands_as_we_encode_them_are_valid():
    now = now_ms()
    for command in (Snooze("1", "raw_*", now, now), Handover("orders", [Run("orders", "1", now, "success")])):
        validate("command", json.loads(msgspec.json.encode(command)))


def test_what_a_real_worker_writes_is_as_described(tmp_path, broker, app_id):
    def kcat(role, *options, stdin=None):
        command = [program("kcat"), "-q", "-b", broker, "-t", f"{app_id}.{role}", *options]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout

    def first_record(role):
        return json.loads(wait_for(lambda: kcat(role, "-C", "-e", "-J", "-c", "1")))

    (tmp_path / "contracts.csv").write_text("pipeline,max_age_minutes\norders,60\n")
    empty_run = {"pipeline": "orders", "run_id": "1", "status": "success", "rows_written": 0}
    with Tracker(tmp_path, tmp_path / "contracts.csv", "--broker", broker, "--app-id", app_id):
        kcat("runs", "-P", stdin=json.dumps(empty_run | {"completed_ms": now_ms()}) + "\ngarbage\n")
        alert, refusal = first_record("alerts"), first_record("rejected")
    validate("alert", json.loads(alert["payload"]))
    validate("refusal", json.loads(refusal["payload"]))
    headers = dict(zip(alert["headers"][::2], alert["headers"][1::2], strict=True))
    Draft7Validator(CHANNELS["alerts"]["messages"]["alert"]["headers"]).validate(headers)
    assert alert["key"] == "orders"
