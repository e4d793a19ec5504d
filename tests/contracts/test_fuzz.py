"""Whatever the input, a load gives contracts that can be shown, or a message."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contracts.test_foreign import DBT, ODCS
from tracker.formats.contracts import load_contracts, parse_contracts
from tracker.formats.contracts.review import review
from tracker.formats.contracts.summary import summarise_fully
from tracker.model.errors import UserError

SEEDS = {
    "native": Path(__file__).with_name("everything.yaml").read_text(),
    "dbt": DBT % "config: {enabled: true, freshness: {error_after: {count: 2, period: day}}}",
    "odcs": ODCS
    % "{property: latency, value: 1, unit: d, element: items.added_at}, {property: av, value: 99}",
    "olc": "{info: {title: t, domain: d}, upstream: [u], downstream: [{name: n, sla: 1h}], service_levels:"
    " {freshness: {threshold: 1, source_check_columns: [c]}, availability: 99, row_count: {min_rows: 1}}}",
}
AWKWARD = [
    *("", " ", "0", "-1", "1e99", "9" * 5000, "1/0", "nan", "²", "٣", "%", "\0", "P", "PT.H", "{{ x }}", "."),
    *("0001-01-01", "9999-12-31T23:59:59-23:59", "999999999999w", "0.0001ms", "*/0 * * * *", "² * * * *"),
    *("0 0 L * 5L", "0 0 * * 1#9", "Europe", "zone.tab", "DE-", "a*"),
]
VALUES = st.recursive(
    st.none() | st.sampled_from(AWKWARD) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "threshold", "<<"]), inner)
    ),
    max_leaves=3,
)


def load_and_show(load, source):
    with suppress(UserError):
        contracts = load(source)
        assert contracts.contracts or contracts.tracers
        json.dumps([review(contracts), *map(summarise_fully, contracts.contracts)])


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=300)
@given(
    st.text()
    | st.lists(st.sampled_from([*"[]{}:,-?&*!|>'\"#\n a", "pipelines", ": ", "<<", "---"])).map("".join)
)
def test_any_text(text):
    load_and_show(parse_contracts, text)


@pytest.mark.parametrize("seed", [yaml.load(text, yaml.BaseLoader) for text in SEEDS.values()], ids=SEEDS)
@settings(max_examples=250)
@given(data=st.data())
def test_any_value_in_any_place(seed, data):
    document = copy.deepcopy(seed)
    assert parse_contracts(json.dumps(document)).contracts
    options = list(places(document))
    parent, key = options[data.draw(st.integers(0, len(options) - 1))]
    parent[key] = data.draw(VALUES)
    load_and_show(parse_contracts, json.dumps(document))


@pytest.mark.parametrize(
    ("name", "head"), [("a.csv", b"pipeline,max_age_minutes\na,"), ("a.yaml", b"pipelines:\n ")]
)
@given(tail=st.binary() | st.sampled_from(AWKWARD).map(str.encode))
def test_any_bytes(tmp_path, name, head, tail):
    (tmp_path / name).write_bytes(head + tail)
    load_and_show(load_contracts, [tmp_path])
