from fractions import Fraction
from pathlib import Path

import pytest

from tracker.formats.contracts import collection, documents, load_contracts, parse_contracts
from tracker.model import contracts as model
from tracker.model.errors import UserError
from tracker.model.times import DAY, HOUR, MINUTE, WEEK

EVERYTHING = Path(__file__).with_name("everything.yaml")


def pipeline(body, defaults="{}"):
    return parse_contracts(f"defaults: {defaults}\npipelines:\n  orders: {body}").named["orders"]


def partitions(keys):
    return f"{{service_levels: {{partitions: {{{keys}}}}}}}"


def refusal(text):
    with pytest.raises(UserError) as error:
        parse_contracts(text)
    return str(error.value)


def test_every_key_reaches_the_model():
    assert load_contracts([EVERYTHING]).named["orders"] == model.Contract(
        name="orders",
        owner="data-platform",
        labels={"tier": "one", "team": "settlement"},
        runbook="https://wiki.example.com/orders",
        description="One row for each order.",
        aliases=("analytics.public.orders",),
        severity={"silent_success": "page"},
        timezone="Europe/Berlin",
        calendar=model.Calendar(days=frozenset(range(5)), holidays="DE-BY"),
        upstream=("raw_orders",),
        downstream=(model.Consumer(name="settlement report", sla="4h"), model.Consumer(name="audit")),
        maintenance=(model.Maintenance(cron="0 2 * * sun", duration_ms=3 * HOUR, reason="vacuum"),),
        learn=model.Learning(anomaly=True, at_risk=True),
        freshness=model.Freshness(
            threshold_ms=2 * HOUR,
            warn_ms=90 * MINUTE,
            field="updated_at",
            watermark="highest",
            due="0 9 * * *",
            description="Settlement waits for this.",
        ),
        availability=Fraction(999, 1000),
        row_band=model.RowBand(
            min_rows=1000, max_rows=5_000_000, check_field="order_date", skip_reprocess_days=2
        ),
        partitions=model.Partitions(
            every=HOUR,
            grace_ms=10 * MINUTE,
            report_delay_ms=30_000,
            shards=3,
            min_volume_ratio=Fraction(9, 10),
            since_ms=1_788_213_600_000,  # Midnight in Berlin, 22:00 UTC the day before.
            target=Fraction(97, 100),
            window_ms=28 * DAY,
            description="Each hour, whole and on time.",
            burn=model.BurnPolicy(
                windows=(model.BurnWindow(partitions=6, factor=Fraction(72, 5), short=1),),
                min_bad=2,
                resolve_after=24,
            ),
        ),
        source=f"{EVERYTHING}:14",
    )


def test_patterns_aliases_and_short_forms_are_understood():
    contracts = load_contracts([EVERYTHING])
    assert contracts.find("raw_clicks").freshness == model.Freshness(
        threshold_ms=90 * MINUTE, whole_minutes=True
    )
    assert contracts.find("fraud_scoring").freshness == model.Freshness(threshold_ms=5 * MINUTE)
    assert contracts.find("analytics.public.orders").name == "orders"
    daily = contracts.find("daily_totals").partitions
    assert (daily.due_at_ms, daily.due_day, daily.burn.min_bad) == (7 * HOUR, 1, 2)


def test_words_that_yaml_1_1_would_convert_stay_as_written():
    contract = pipeline(
        "{owner: on, labels: {cost: 010, v: 1.10}, calendar: {holidays: NO},"
        " service_levels: {partitions: {every: day, due_at: 18:30}}}"
    )
    assert (contract.owner, contract.labels) == ("on", {"cost": "010", "v": "1.10"})
    assert (contract.calendar.holidays, contract.partitions.due_at_ms) == ("NO", 18 * HOUR + 30 * MINUTE)


@pytest.mark.parametrize("spelling", ["0.999", "99.9", "99.9%", "'0.999'", "9.99e-1"])
def test_a_target_is_exact_in_every_spelling(spelling):
    assert pipeline(partitions(f"every: hour, target: {spelling}")).partitions.target == Fraction(999, 1000)


@pytest.mark.parametrize(
    ("text", "every"),
    [("Week", WEEK), ("15m", 15 * MINUTE), ("1h 30m", 90 * MINUTE), ("0  0 29 2 *", "0 0 29 2 *")],
)
def test_every_is_a_word_a_duration_or_cron(text, every):
    assert pipeline(partitions(f"every: {text}")).partitions.every == every


def test_a_run_counter_as_check_field_means_per_run():
    assert pipeline("{service_levels: {row_count: {check_field: counts_good}}}").row_band.check_field is None


@pytest.mark.parametrize(
    ("default", "own", "expected"),
    [
        ("{warn: 1h}", "2h", {"threshold_ms": 2 * HOUR, "warn_ms": HOUR}),
        ("1d", "{field: at}", {"threshold_ms": DAY, "field": "at"}),
        ("1d", "{max_age_minutes: 5}", {"threshold_ms": 5 * MINUTE, "whole_minutes": True}),
        ("{max_age_minutes: 5}", "1d", {"threshold_ms": DAY}),
        ("{threshold: 1d, warn: 1h}", "{warn: null}", {"threshold_ms": DAY}),
        ("1d", "null", {}),
    ],
)
def test_defaults_merge_with_short_forms_alternatives_and_null(default, own, expected):
    level = "{{service_levels: {{freshness: {}}}}}".format
    assert pipeline(level(own), level(default)).freshness == model.Freshness(**expected)


def test_due_at_displaces_a_default_grace():
    merged = pipeline(partitions("due_at: 7:00"), partitions("every: day, grace: 1h")).partitions
    assert (merged.every, merged.grace_ms, merged.due_at_ms) == (DAY, 0, 7 * HOUR)


def test_a_bare_name_takes_the_defaults_and_keeps_its_own_line():
    contract = pipeline("", "{owner: me}")
    assert (contract.owner, contract.source) == ("me", "<text>:3")


def test_a_blank_description_is_no_description():
    assert pipeline("{description: }").description is None


def test_a_probe_that_cannot_run_is_noted_and_its_pipeline_is_still_watched():
    contracts = parse_contracts("pipelines: {a: {probe: {tracer: {name: gone, http: {url: '${URL}'}}}}}")
    assert list(contracts.named) == ["a"]
    assert "no tracer is named 'gone'" in contracts.notes[0]


def test_anchors_merge_keys_and_several_documents_work_and_equal_promises_are_one_object():
    contracts = parse_contracts(
        "pipelines:\n  a: &a {owner: x, service_levels: {freshness: 1h}}\n  b: {<<: *a, owner: y}\n"
        "---\npipelines: {c: {service_levels: {freshness: 60m}}}"
    )
    assert [each.owner for each in contracts.contracts] == ["x", "y", None]
    assert len({id(each.freshness) for each in contracts.contracts}) == 1


def test_a_misspelt_threshold_fails_the_load_and_names_the_key():
    text = "pipelines:\n  orders:\n    service_levels:\n      freshness:\n        treshold: 1h"
    assert refusal(text) == "<text>:5: unknown key 'treshold'; did you mean 'threshold'?"


def test_a_threshold_at_the_wrong_level_fails_the_load_and_says_where_it_belongs():
    text = "pipelines:\n  orders:\n    service_levels:\n      freshness:\n      threshold: 1h"
    assert refusal(text).startswith(
        "<text>:5: the key 'threshold' is at the wrong level; it belongs under service_levels.freshness."
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{freshness: 1h}", "belongs under service_levels"),
        ("1h", "expected keys and values, found '1h'"),
        ("{service_levels: {freshness: 60}}", "freshness: 60 has no unit"),
        ("{service_levels: {freshness: }}", "freshness: expected a single value, found nothing"),
        ("{service_levels: {freshness: 0m}}", "above zero"),
        ("{service_levels: {freshness: 1 month}}", "not a duration"),
        ("{service_levels: {freshness: {threshold: 1h, warn: 60m}}}", "warn: must be shorter"),
        ("{service_levels: {freshness: {threshold: 1h, max_age_minutes: 5}}}", "not both"),
        ("{service_levels: {freshness: {due: 0 9 * * *}}}", "needs a threshold"),
        ("{service_levels: {freshness: {watermark: higest}}}", "did you mean 'highest'"),
        ("{service_levels: {availability: 101}}", "at most at 100%"),
        ("{service_levels: {row_count: {min_rows: 5, max_rows: 4}}}", "above max_rows"),
        ("{service_levels: {row_count: {allow_empty: maybe}}}", "true or false"),
        ("{severity: {breech: page}}", "did you mean 'breach'"),
        ("{timezone: Europe/Berln}", "Europe/Berlin"),
        ("{timezone: ../../etc/passwd}", "not an IANA time zone"),
        ("{calendar: {days: []}}", "at least one day"),
        ("{calendar: {holidays: XX}}", "not a country code"),
        ("{calendar: {holidays: DE-XX}}", "DE has no region 'XX'"),
        ("{maintenance: [{cron: 0 2 * * *}]}", "'for' is required"),
        ("{owner: a, owner: b}", "already set on line 2"),
        ("{aliases: ['old_*']}", "neither can be a pattern"),
        (partitions("grace: 1h"), "'every' is required"),
        (partitions("every: hour, target: 1"), "below 100%"),
        (partitions("every: hour, target: 100"), "below 100%"),
        (partitions("every: hour, target: 0"), "above 0"),
        (partitions("every: hour, min_volume_ratio: 1.2"), "at most at 1"),
        (partitions("every: day, grace: 1h, due_at: 7:00"), "either grace or due_at"),
        (partitions("every: hour, due_at: 7:00"), "daily or slower"),
        (partitions("every: '0 6,18 * * *', due_at: 7:00"), "daily or slower"),
        (partitions("every: day, due_at: 24:30"), "not a time of day"),
        (partitions("every: day, due_day: 1"), "needs due_at"),
        (partitions("every: 30s"), "limit of once in 1m"),
        (partitions("every: '* * * * * *'"), "five fields"),
        (partitions("every: 61 * * * *"), "bad minute"),
        (partitions("every: 0 0 30 2 *"), "not a valid cron expression"),
        (partitions("every: 0 0 31W 2 *"), "cron expression"),
        (partitions("every: '0 0 */31 2 1#2'"), "never fires"),
        (partitions("every: hour, window: 401d"), "limit of 400d"),
        (partitions("every: hour, since: 01/02/2026"), "not a date"),
        (partitions("every: hour, min_bad: 13"), "could never page"),
        (partitions("every: hour, burn: {windows: [{partitions: 5001, factor: 1}]}"), "limit of 5000"),
        (
            partitions("every: hour, burn: {windows: [{partitions: 2, factor: 1, short: 3}]}"),
            "longer than its",
        ),
    ],
)
def test_a_bad_value_is_refused_with_its_place_and_reason(body, message):
    error = refusal(f"pipelines:\n  orders: {body}")
    assert error.startswith("<text>:2: ")
    assert message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no contracts found"),
        ("pipelines: {a: {aliases: [b]}, b: {}}", "'b' already is an alias of 'a'"),
        ("pipelines: {b: {}, a: {aliases: [b]}}", "the alias 'b' already has a contract"),
        ("pipelines: {a: {aliases: [x]}, b: {aliases: [x]}}", "the alias 'x' already is an alias of 'a'"),
        ("pipelines: {'a*': {aliases: [b]}}", "neither can be a pattern"),
        ("defaults: {aliases: [b]}\npipelines: {a: {}}", "cannot be a default"),
        ("defaults: {owner: me}", "their own file"),
        ("pipelines:\n  *_raw: {}", "put quotes around"),
        ("pipelines:\n\ta: {}", "indent with spaces, not tabs"),
        ("pipelines:\n  a:\n    owner:\u00a0me\n    runbook: x", "no-break space"),
        ("pipelines: &a {b: *a}", "no earlier anchor"),
        (f"pipelines: {{{'n' * 513}: {{}}}}", "limit of 512"),
        ("[" * 100_000, "limit of 64 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(70)), "limit of 64 levels"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "5,000,000 values",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_reason(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("module", "limit", "most"), [(collection, "MAX_PIPELINES", 2), (documents, "MAX_YAML_NODES", 4)]
)
def test_a_file_at_a_limit_loads_and_one_past_it_does_not(monkeypatch, module, limit, most):
    monkeypatch.setattr(module, limit, most)
    assert len(parse_contracts("pipelines: {a: {}, b: {}}").contracts) == 2
    assert f"limit of {most}" in refusal("pipelines: {a: {}, b: {}, c: {}}")
