from fractions import Fraction

import pytest

from tracker.formats.contracts import parse_contracts
from tracker.model.contracts import Consumer, RowBand
from tracker.model.errors import UserError
from tracker.model.times import DAY, HOUR, MINUTE

DBT = """
sources:
  - name: shop
    loaded_at_field: synced_at
    meta: {owner: ingest}
    freshness: {warn_after: {count: 6, period: hour}, error_after: {count: 1, period: day}}
    tables:
      - {name: plain}
      - {name: own, %s}
  - name: bare
"""
ODCS = """
kind: DataContract
team: [{username: old, role: owner, dateOut: 2020-01-01}, {username: ana, role: Owner}]
schema:
  - {name: orders, physicalName: orders_v2, properties: [{name: placed, physicalName: placed_at}]}
  - {name: items, properties: [{name: added_at}]}
slaProperties: [%s]
"""
# Keeps a load from failing for want of any contract.
ANOTHER = "\n---\npipelines: {another: {}}"


def ages(contracts):
    return {
        each.name: (each.freshness.threshold_ms, each.freshness.field)
        for each in contracts.contracts
        if each.name != "another"
    }


def notes(contracts):
    return "\n".join(contracts.notes)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("identifier: other", (DAY, 6 * HOUR, "synced_at")),
        ("freshness: {warn_after: {count: 30, period: minute}}", (DAY, 30 * MINUTE, "synced_at")),
        ("freshness: {error_after: {count: 2}}", (2 * DAY, 6 * HOUR, "synced_at")),
        ("freshness: {error_after: null}", (None, 6 * HOUR, "synced_at")),
        ("config: {freshness: {warn_after: null}, loaded_at_field: at}", (DAY, None, "at")),
        ("freshness: {filter: 'id > 0'}, loaded_at_field: null", (DAY, 6 * HOUR, None)),
        ("freshness: null", None),
        ("config: {freshness: null}", None),
        ("config: {enabled: false}", None),
    ],
)
def test_a_dbt_table_inherits_from_its_source(settings, expected):
    contracts = parse_contracts(DBT % settings)
    own = contracts.find("shop.own")
    assert (own and (own.freshness.threshold_ms, own.freshness.warn_ms, own.freshness.field)) == expected
    assert (contracts.named["shop.plain"].owner, contracts.notes) == ("ingest", [])


@pytest.mark.parametrize(
    ("settings", "note", "threshold"),
    [
        ("""freshness: {error_after: {count: "{{ var('n') }}"}}""", "count: Jinja is not evaluated", None),
        ("freshness: {error_after: {count: 1, period: fortnight}}", "'fortnight' is not valid", None),
        ("freshness: {eror_after: {count: 2, period: day}}", "did you mean 'error_after'", DAY),
        ("error_after: {count: 2, period: day}", "belongs under freshness", DAY),
        ("freshness: {error_after: {count: 6, period: hour}}", "without a warning", 6 * HOUR),
        ("""config: {enabled: "{{ var('on') }}"}""", "Jinja in `enabled`", DAY),
    ],
)
def test_a_dbt_limit_that_is_not_understood_is_noted_and_the_rest_is_kept(settings, note, threshold):
    contracts = parse_contracts(DBT % settings)
    assert note in notes(contracts)
    assert ages(contracts) == {"shop.plain": (DAY, "synced_at"), "shop.own": (threshold, "synced_at")}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("sources: [{name: s, freshness: {error_after: {count: 1, period: day}}}]", "s lists no tables"),
        (
            "name: p\nprofile: p\nsources: {p: {+freshness: {warn_after: {count: 1}}}}",
            "project-wide freshness",
        ),
        ("dataset: d\nservice_level: {freshness: 1h}", "did you mean 'service_levels'"),
        ("dataset: d\nservice_levels: {freshness: {treshold: 1h}}", "did you mean 'threshold'"),
        ("dataset: d\nservice_levels: {freshness: soon}", "'soon' is not a duration"),
        ("dataset: d\nmodel: {}", "d has no service level"),
        ("dataContractSpecification: 1.1.0\nservicelevels: {}", "export the file as ODCS"),
        (ODCS % "{property: latency, value: 500, unit: ms}", "response time"),
        (ODCS % "{property: freshness, value: P1M}", "'P1M' is not a duration"),
        (ODCS % "{property: latency, value: 1, element: gone.at}", "none of the schema's tables"),
        (ODCS % "{property: retention, value: 3, unit: m}", "not tracked: retention"),
        (ODCS % "{property: latency, value: 1}" + "status: retired", "retired"),
    ],
)
def test_a_service_level_that_is_not_tracked_is_named(text, note):
    contracts = parse_contracts(text + ANOTHER)
    assert (list(contracts.named), note in notes(contracts)) == (["another"], True)
    with pytest.raises(UserError, match=note):
        parse_contracts(text)


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("info: {table_name: t, title: T}\ndataset: d", "t"),
        ("info: {title: T}\ndataset: d", "d"),
        ("info: {title: T}", "T"),
    ],
)
@pytest.mark.parametrize("freshness", ["1.5", "90m", "{threshold: 1.5}", "{max_delay_minutes: 90}"])
def test_olc_names_and_durations(head, name, freshness):
    contracts = parse_contracts(f"{head}\nservice_levels: {{freshness: {freshness}}}")
    assert (ages(contracts), contracts.notes) == ({name: (90 * MINUTE, None)}, [])


@pytest.mark.parametrize("availability", ["0.995", "99.5", "{threshold: 0.995}"])
def test_olc_availability_bands_and_lineage(availability):
    contracts = parse_contracts(f"""
dataset: gold
upstream: [sales.silver, elsewhere.bronze]
downstream: [{{type: dashboard, name: Revenue, sla: available by 07:00 UTC}}]
service_levels: {{availability: {availability}, row_count: {{min_rows: 1, check_field: counts_total}}}}
---
info: {{table_name: silver, domain: sales}}
service_levels: {{freshness: 1}}
""")
    gold = contracts.named["gold"]
    assert (gold.availability, gold.row_band) == (Fraction(199, 200), RowBand(min_rows=1))
    assert gold.upstream == ("silver", "elsewhere.bronze")
    assert gold.downstream == (Consumer(name="Revenue", sla="available by 07:00 UTC"),)


@pytest.mark.parametrize(
    ("level", "age"),
    [
        ("property: latency, value: 2", 2 * DAY),
        ("property: ly, value: 2, unit: Hours", 2 * HOUR),
        ("property: freshness, value: 30, unit: m", 30 * MINUTE),
        ("property: freshness, value: 30, unit: s", 30_000),
        ("property: freshness, value: 25h", 25 * HOUR),
        ("property: freshness, value: P1DT30M", DAY + 30 * MINUTE),
    ],
)
def test_odcs_durations(level, age):
    assert ages(parse_contracts(ODCS % f"{{{level}, element: items}}")) == {"items": (age, None)}


@pytest.mark.parametrize(
    ("element", "columns"),
    [
        ("null", {"orders_v2": None, "items": None}),
        ("orders.placed", {"orders_v2": "placed_at"}),
        ("db.orders_v2.placed_at", {"orders_v2": "placed_at"}),
        ("added_at", {"items": "added_at"}),
        ("[orders.placed, items.added_at]", {"orders_v2": "placed_at", "items": "added_at"}),
        ("'orders.placed, items'", {"orders_v2": "placed_at", "items": None}),
    ],
)
def test_an_odcs_element_picks_tables_and_columns(element, columns):
    contracts = parse_contracts(ODCS % f"{{property: latency, value: 1, element: {element}}}")
    assert ages(contracts) == {name: (DAY, column) for name, column in columns.items()}


def test_of_repeated_odcs_properties_the_tightest_holds():
    levels = [f"{{property: latency, value: {days}}}" for days in (3, 1, 2)]
    levels += [f"{{property: av, value: {share}, unit: percent}}" for share in (99.5, 99)]
    contracts = parse_contracts(ODCS % ", ".join(levels))
    orders = contracts.find("orders")
    assert (orders.freshness.threshold_ms, orders.availability, orders.owner) == (
        DAY,
        Fraction(199, 200),
        "ana",
    )
    assert "only the tightest" in notes(contracts)


def test_an_odcs_contract_without_schema_or_name_goes_by_its_id_and_default_element():
    text = "kind: DataContract\nid: c1\nslaDefaultElement: at\nslaProperties: [{property: latency, value: 1}]"
    assert ages(parse_contracts(text)) == {"c1": (DAY, "at")}
