import subprocess
import sys

import pytest

from tests.support.processes import EXAMPLES
from tracker.formats.contracts import contract_files, load_contracts, loading
from tracker.model.errors import UserError
from tracker.model.times import MINUTE

ORDERS = "pipelines: {orders: {service_levels: {freshness: 1h}}}"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def minutes(*paths):
    return {each.name: each.freshness.threshold_ms // MINUTE for each in load_contracts(paths).contracts}


def test_the_on_call_folder_gives_its_limits_and_its_run_log_is_passed_over():
    contracts = load_contracts([EXAMPLES / "on-call"])
    assert [each.freshness.threshold_ms // MINUTE for each in contracts.contracts] == [5, 15, 30, 60, 1440]
    assert all(each.freshness.whole_minutes for each in contracts.contracts)
    assert contracts.notes == []


@pytest.mark.parametrize(
    "text",
    [
        "Our SLAs\r\n\r\nPipeline;Max Age (minutes)\r\ncafé;5,0\r\n;\r\nb;1.440\r\n",
        'MAX_AGE_MINUTES,PIPELINE\n5.0, café\n# for now\n"1,440",b\n',
        "pipeline\tmaxAgeMinutes\ncafé\t5 min\nb\t1440\n".encode("utf-16"),
        "pipeline,max_age_minutes\ncafé,5\nb,1440\nTotal,1445".encode("cp1252"),
    ],
)
@pytest.mark.parametrize("name", ["slas.csv", "slas.txt"])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, name):
    assert minutes(write(tmp_path, {name: text}) / name) == {"café": 5, "b": 1440}


def test_a_table_may_name_owners_and_other_columns_are_noted(tmp_path):
    contracts = load_contracts([write(tmp_path, {"a.csv": "pipeline,max_age_minutes,owner,warn\na,5,me,3"})])
    assert contracts.named["a"].owner == "me"
    assert contracts.notes == [f"{tmp_path}/a.csv: columns that are not read: warn"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,", "max_age_minutes: expected a single value"),
        ("b,2h", "max_age_minutes: expected a whole number of minutes"),
        ("b,1.5", "max_age_minutes: expected a whole number of minutes"),
        ("b,1.500", "max_age_minutes: the '.' in 1.500 could mark"),
        ("b,-5", "max_age_minutes: expected at least 0"),
        ("b,1,440", "more cells than columns"),
        (",5", "pipeline: expected a single value"),
        ("b\0,5", "pipeline: the name .* holds an invisible character"),
        ("a,6", "'a' already has a contract"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(UserError, match=f"a.csv:3: {message}"):
        load_contracts([write(tmp_path, {"a.csv": f"pipeline,max_age_minutes\na,5\n{row}\n"})])


def test_files_that_are_no_contracts_are_passed_over_in_a_folder(tmp_path):
    others = {
        "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {shop: {+materialized: view}}",
        "models/schema.yml": "models: [{name: m, config: {freshness: {build_after: {count: 1}}}}]",
        "dbt_packages/x/contracts.yml": ORDERS,
        "seeds/people.csv": "name,age\nAda,36",
        "landings.csv": "pipeline,partition_hour,landed_at\n",
        "empty.csv": "",
        "compose.yml": "services: {kafka: {image: kafka}}",
        "bitbucket-pipelines.yml": "pipelines: {default: [{step: {script: [make]}}]}",
        "hydra.yaml": "defaults: [{db: mysql}]",
        "chart.yaml": "{{- if .Values.on }}\nkind: Pod\n{{- end }}",
        ".hidden.yaml": ORDERS,
    }
    assert minutes(write(tmp_path, {"deep/er/orders.YML": ORDERS, **others})) == {"orders": 60}
    doubtful = [note.partition(":")[0] for note in load_contracts([tmp_path]).notes]
    assert doubtful == [f"{tmp_path}/bitbucket-pipelines.yml", f"{tmp_path}/chart.yaml"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.yaml", "pipelnes: {b: {owner: me}}", "did you mean 'pipelines'"),
        ("b.yaml", "Pipelines: {b: {service_levels: {freshness: 1h}}}", "did you mean 'pipelines'"),
        ("b.yaml", "contracts: {b: {freshness: 1h}}", "unknown key 'contracts'"),
        ("b.yaml", "b: {service_levels: {freshness: 1h}}", "unknown key 'b'"),
        ("b.yaml", "service_levels: {freshness: 1h}", "wrong level"),
        ("b.yaml", "pipelines: {b: {fresness: 1h}}", "unknown key 'fresness'"),
        ("b.yaml", "pipelines: [{name: b, service_levels: {freshness: 1h}}]", "found a list"),
        ("b.yaml", "defaults: {owner: me}", "their own file"),
        ("b.yaml", "pipelines:\n  b: {owner: me", "not valid YAML"),
        ("b.yaml", ORDERS, r"b.yaml:1: 'orders' already has a contract at .*a.yaml:1"),
        ("b.csv", "pipeline,max_age_minuts\nb,5", "'max_age_minuts' meant"),
        ("b.csv", "pipeline,sla_hours\nb,5", "needs the column max_age_minutes"),
        ("b.csv", "table,max_age_minutes\nb,5", "needs the column pipeline"),
    ],
)
def test_a_faulty_contract_in_a_folder_is_never_passed_over(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        load_contracts([write(tmp_path, {"a.yaml": ORDERS, name: text})])


def test_a_folder_without_contracts_a_missing_file_and_a_named_run_log_are_errors(tmp_path):
    for path, message in [
        (tmp_path, "no contracts found"),
        (tmp_path / "gone.yaml", "No such file"),
        (EXAMPLES / "on-call" / "runs.csv", "needs the column max_age_minutes"),
    ]:
        with pytest.raises(UserError, match=message):
            load_contracts([path])


def test_a_mounted_config_map_and_repeated_paths_are_read_once(tmp_path):
    write(tmp_path, {"..2026_09_01/a.yaml": ORDERS})
    (tmp_path / "..data").symlink_to("..2026_09_01")
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    (tmp_path / "loop").symlink_to(".")
    assert contract_files([tmp_path, tmp_path / "a.yaml"]) == [tmp_path / "a.yaml"]
    assert minutes(tmp_path, tmp_path) == {"orders": 60}


def test_the_size_limit_holds_for_contracts_and_not_for_logs_beside_them(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_CONTRACT_FILE_BYTES", 100)
    assert minutes(write(tmp_path, {"a.yaml": ORDERS, "runs.csv": "pipeline,run_id\n" + "a,1\n" * 100}))
    with pytest.raises(UserError, match="larger than the limit"):
        load_contracts([write(tmp_path, {"a.yaml": ORDERS + " " * 100})])


@pytest.mark.parametrize(("folder", "expected"), [("on-call", "[]"), ("harborlight", "['yaml']")])
def test_libraries_are_imported_only_for_contracts_that_need_them(folder, expected):
    code = (
        "import sys, pathlib; from tracker.formats.contracts import load_contracts;"
        "load_contracts([pathlib.Path(sys.argv[1])]);"
        "print([name for name in ('yaml', 'holidays', 'cronsim') if name in sys.modules])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, EXAMPLES / folder], text=True).strip()
        == expected
    )
