"""What other people's contract files say, file by file. The values are model-labelled from their text."""

from fractions import Fraction

import pytest

from tracker.formats.contracts import load_contracts
from tracker.model.contracts import Partitions
from tracker.model.errors import UserError
from tracker.model.times import DAY, HOUR, MINUTE


def promise(age, field, warn=None, availability=None, rows=(None, None)):
    return age, field, warn, availability and Fraction(availability), rows


def tables(source, names, each):
    return {f"{source}.{name}": each for name in names.split()}


FIVETRAN = promise(168 * HOUR, "_fivetran_synced", warn=72 * HOUR)
BITOL_OTHERS = "generalAvailability, endOfSupport, endOfLife, retention, frequency, timeOfAvailability"
# For each file: its pipelines, and a phrase from each note.
FILES = {
    "arrivals/contracts.yaml": ({"dpc_regions": promise(None, None)}, []),
    "dbt_sources_yml/fivetran_stripe.yml": (
        tables("stripe", "balance_transaction card charge dispute fee payment_method_card", FIVETRAN)
        | tables("stripe", "payout payout_balance_transaction transfer", FIVETRAN),
        [],
    ),
    "dbt_sources_yml/fivetran_zendesk.yml": (
        tables("zendesk", "ticket brand domain_name organization_tag ticket_comment", FIVETRAN)
        | tables("zendesk", "user_tag ticket_form_history", FIVETRAN),
        ["Jinja in `enabled`"],
    ),
    "dbt_sources_yml/revops.yml": (
        tables("revops_raw", "leads accounts", promise(48 * HOUR, "_loaded_at", warn=6 * HOUR))
        | tables("revops_raw", "product_events", promise(48 * HOUR, "_loaded_at", warn=2 * HOUR))
        | tables(
            "revops_raw",
            "campaigns campaign_members contacts opportunities activities product_companies product_users"
            " subscriptions invoices payments tickets ticket_comments",
            promise(48 * HOUR, "_loaded_at", warn=24 * HOUR),
        ),
        [],
    ),
    "odcs/bitol_database-table-sla.odcs.yaml": ({"tab1": promise(4 * DAY, "txn_ref_dt")}, [BITOL_OTHERS]),
    "odcs/bitol_full-example.odcs.yaml": (
        {"tbl_1": promise(4 * DAY, "txn_ref_dt")},
        ["no table tab1", BITOL_OTHERS],
    ),
    "odcs/cli_orders.odcs.yaml": ({"orders": promise(24 * HOUR, "order_timestamp")}, ["retention"]),
    "odcs/cli_servicelevels.odcs.yaml": ({"my_table": promise(HOUR, "field_three")}, []),
    "odcs/cli_weather-service.odcs.yaml": (
        {"weather_forecast": promise(None, None, availability="0.995")},
        ["response time", "retention"],
    ),
    "olc/baseline_silver.yaml": ({"baseline_silver": promise(24 * HOUR, "updated_at")}, []),
    "olc/bronze_cdc_events.olc.yaml": (
        {"bronze_customer_cdc_events": promise(15 * MINUTE, "change_ts")},
        ["retention"],
    ),
    "olc/full.olc.yaml": (
        {"silver_orders": promise(HOUR, "ordered_at", availability="0.99", rows=(1, 10_000_000))},
        [],
    ),
    "olc/gold.annotated.yaml": ({"gold_trip_kpis": promise(24 * HOUR, "kpi_date", availability="0.995")}, []),
    "olc/silver.annotated.yaml": (
        {"silver_orders": promise(HOUR, "created_at", availability="0.999", rows=(1, 1_000_000))},
        [],
    ),
    "olc/silver_scd2_current_state.olc.yaml": (
        {"silver_customer_current_state": promise(HOUR, "effective_from")},
        [],
    ),
    "olc/slo_demo.yaml": ({"slo_demo": promise(HOUR, "_lakelogic_loaded_at", rows=(100, 10_000))}, []),
}
NOTHING_TO_TRACK = "odcs/cli_datacontract.odcs.yaml"


@pytest.mark.parametrize("file", FILES)
def test_a_file_gives_what_it_says(public, file):
    contracts = load_contracts([public / file])
    expected, phrases = FILES[file]
    assert expected == {
        each.name: (
            *(each.freshness.threshold_ms, each.freshness.field, each.freshness.warn_ms, each.availability),
            (each.row_band.min_rows, each.row_band.max_rows),
        )
        for each in contracts.contracts
    }
    assert all(phrase in note for phrase, note in zip(phrases, contracts.notes, strict=True))


def test_the_file_with_nothing_to_track_says_so(public):
    with pytest.raises(UserError, match=r"generalAvailability, retention\n.*no freshness or availability"):
        load_contracts([public / NOTHING_TO_TRACK])


def test_the_arrivals_folder_gives_a_daily_deadline_in_rome(public):
    (contract,) = load_contracts([public / "arrivals"]).contracts
    assert contract.timezone == "Europe/Rome"
    assert contract.partitions == Partitions(
        every=DAY, due_at_ms=18 * HOUR + 30 * MINUTE, target=Fraction("0.95")
    )


def test_every_file_is_listed(public):
    folders = ("arrivals", "dbt_sources_yml", "odcs", "olc")
    found = {f"{folder}/{file.name}" for folder in folders for file in (public / folder).glob("*.y*ml")}
    assert found == {*FILES, NOTHING_TO_TRACK}
