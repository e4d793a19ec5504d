import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.contracts.test_fuzz import places
from tests.support.processes import EXAMPLES, ROOT, freshness
from tracker.formats.contracts import parse_contracts
from tracker.formats.contracts.native import KEYS
from tracker.model.errors import UserError

SCHEMA = json.loads((ROOT / "docs" / "contracts.schema.json").read_text())
EVERYTHING = Path(__file__).with_name("everything.yaml").read_text()
is_valid = Draft7Validator(SCHEMA).is_valid


def loads(document):
    try:
        return bool(parse_contracts(json.dumps(document)))
    except UserError:
        return False


def test_the_published_schema_is_the_one_that_check_prints():
    Draft7Validator.check_schema(SCHEMA)
    assert json.loads(freshness("check", "--schema").stdout) == SCHEMA, (
        "run: freshness check --schema > docs/contracts.schema.json"
    )


def test_the_sample_uses_every_key():
    used = {key for _, key in places(yaml.safe_load(EVERYTHING))}
    assert {key for keys in KEYS.values() for key in keys} - used == {"probe", "tracers"}


def test_the_examples_and_the_manual_pass_both_schema_and_loader():
    manual = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "contracts.md").read_text(), re.DOTALL)
    assert manual
    for text in [EVERYTHING, (EXAMPLES / "harborlight" / "contracts.yaml").read_text(), *manual]:
        assert is_valid(yaml.safe_load(text)) and parse_contracts(text).contracts, text


@pytest.mark.parametrize("value", ["nonsense", [["x"]], {"unknown": {"x": 1}}])
def test_schema_and_loader_agree_on_a_wrong_value_in_every_place(value):
    document = yaml.safe_load(EVERYTHING)
    # Only the loader knows the lists of zones and countries, and reads dates.
    beyond_schema = ("timezone", "holidays", "since") if value == "nonsense" else ()
    for parent, key in list(places(document)):
        original, parent[key] = parent[key], value
        if key not in beyond_schema:
            assert is_valid(document) == loads(document), key
        parent[key] = original
