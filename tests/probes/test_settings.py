import json
import re
from urllib.parse import quote

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import ROOT
from tracker.formats.contracts import parse_contracts
from tracker.formats.contracts.probes import check_probes
from tracker.model.errors import UserError
from tracker.probes.secrets import Secrets

TRACER = "tracers: {pulse: {update: {http: {url: '${U}', body: '{stamp}'}}}}"
FIELD = "freshness: {threshold: 1h, field: ts}"


def pipeline(probe, levels=FIELD, name="orders"):
    return f"{TRACER}\npipelines: {{'{name}': {{service_levels: {{{levels}}}, probe: {{{probe}}}}}}}"


def read(step):
    return pipeline(f"tracer: {{name: pulse, {step}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pipeline("sql: {url: '${U}', tabel: a}"), "did you mean 'table'"),
        (pipeline("sql: {url: 'postgresql://me:hunter2@db/x'}"), "secrets come from the environment"),
        (read("http: {url: '${U}', headers: {X-Api-Key: hunter2}}"), "secrets come from the environment"),
        (pipeline("sql: {url: '${U}'}", "freshness: 1h"), "service_levels.freshness.field"),
        (pipeline("sql: {url: '${U}'}", name="raw_*"), "looks at one pipeline"),
        (pipeline("sql: {url: '${U}'}", name="pulse"), "its own name"),
        (pipeline("sql: {url: '${U}', shard_field: s}"), "partitions is missing"),
        (pipeline("sql: {url: '${U}'}", f"{FIELD}, partitions: {{every: day, shards: 2}}"), "shard_field"),
        (pipeline("every: 1h, sql: {url: '${U}'}"), "shorten `every`"),
        (pipeline("tracer: {name: pulse, http: {url: '${U}'}}", "freshness: 1m"), "shorten `every`"),
        (pipeline("tracer: {name: puls, http: {url: '${U}'}}"), "did you mean 'pulse'"),
        (pipeline("sql: {url: '${U}', reconcile: {control: SELECT 1}}"), "use :start and :end"),
        (read("sql: {url: '${U}', query: DELETE FROM a}"), "only read"),
        (read("sql: {url: '${U}', query: 'SELECT 1; DELETE FROM a'}"), "only read"),
        (read("http: {url: '${U}', json_path: 'a['}"), "not a JSON path"),
        (read("http: {url: '${U}', pattern: '('}"), "not a regular expression"),
        (read("http: {url: '${U}'}, kafka: {topic: t}"), "exactly one"),
        (pipeline("restore: {command: 'dump | load'}"), "without a shell"),
        (pipeline("every: 1ms, restore: {command: x}"), "limit of 100ms"),
        (TRACER.replace("{stamp}", "now"), "writes no time"),
    ],
)
def test_a_probe_that_cannot_work_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=rf"<text>:\d: .*{re.escape(message)}") as refusal:
        check_probes(parse_contracts(text))
    assert "hunter2" not in str(refusal.value)


def test_the_default_interval_is_a_small_part_of_the_threshold():
    probe = parse_contracts(pipeline("sql: {url: '${U}'}")).named["orders"].probe
    assert [probe.interval_ms(each) for each in (None, 3_600_000, 30_000)] == [60_000, 60_000, 3_000]


def test_the_manuals_examples_load_and_fit_the_schema():
    schema = json.loads((ROOT / "docs" / "contracts.schema.json").read_text())
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "probes.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        check_probes(parse_contracts(example))
        jsonschema.validate(yaml.safe_load(example), schema)


@given(st.text(st.characters(codec="utf-8"), max_size=20).map(lambda text: f"Zq{text}7x"))
def test_an_expanded_value_never_reaches_an_error(value):
    secrets = Secrets({"V": value, "DB": f"postgresql://me:{quote(value, safe='')}@db/x"})
    for template in ("${V}", "${DB}"):
        text = secrets.describe(OSError(f"bad {secrets.expand(template)} or {value} at https://a/?k=Zq"))
        assert "Zq" not in text
        assert text.startswith("OSError: bad ${")
