"""The commands that need no server. Each part yields (case, figures)."""

import sys
from functools import partial

import duckdb
import orjson
import yaml

from benchmarks import events
from benchmarks.interfaces import inputs, yardsticks
from benchmarks.interfaces.inputs import END_MS, HOURS, write_contracts
from benchmarks.interfaces.timing import FRESHNESS, expect, timed
from benchmarks.processes import ROOT
from tracker.cli.main import COMMANDS

JSON = ("--format", "json")
# By name: the file's suffix, and how DuckDB writes it.
_FORMATS = {
    "JSON Lines": ("jsonl", None),
    "JSON Lines, gzip": ("jsonl.gz", "format json, compression gzip"),
    "JSON": ("json", "format json, array true"),
    "CSV": ("csv", "format csv"),
    "Parquet": ("parquet", "format parquet"),
}


def _yardstick(tool, path, check):
    return timed([sys.executable, yardsticks.__file__, tool, path], check)


def _orjson_loop(path, records):
    return _yardstick("orjson", path, lambda text: expect("count", int(text), records))


def startup():
    yield "Python alone", timed([sys.executable, "-c", "pass"], lambda text: expect("output", text, ""))
    for words in ([], *([name] for name in COMMANDS)):
        figures = timed([*FRESHNESS, *words, "--help"], lambda text: expect("help", text[:6], "Usage:"))
        yield " ".join(["freshness", *words, "--help"]), figures


def examples():
    def check_on_call(text):
        expect("ages", [row["data_age_minutes"] for row in orjson.loads(text)], [70, 20, 240, 14, 3])

    folder = ROOT / "examples" / "on-call"
    status = ["status", folder / "runs.csv", "--contracts", folder / "slas.csv", "--now", 1767290400000]
    yield "status, on-call", timed([*FRESHNESS, *status, *JSON], check_on_call, exits=(1,))
    folder = ROOT / "examples" / "harborlight"
    replay = ["replay", *folder.glob("*.jsonl"), "--contracts", folder / "contracts.yaml"]
    command = [*FRESHNESS, *replay, "--until", "2026-10-01"]
    yield "replay, Harborlight", timed(command, lambda text: expect("SLI", "685 of 720" in text, True))


def formats(folder, size):
    original, common = folder / "runs.jsonl", ["--contracts", write_contracts(folder), *JSON]
    reference = inputs.write_runs(original, size)
    check_status, check_replay = (
        partial(inputs.check_status, reference),
        partial(inputs.check_replay, reference),
    )
    for name, (suffix, how) in _FORMATS.items():
        path = folder / f"runs.{suffix}"
        if how:
            duckdb.execute(f"copy (from read_json($source)) to '{path}' ({how})", {"source": str(original)})
        status = [*FRESHNESS, "status", path, *common, "--now", END_MS]
        yield f"{name}: status", timed(status, check_status, exits=(0, 1))
        yield f"{name}: replay", timed([*FRESHNESS, "replay", path, *common], check_replay)
        yield f"{name}: DuckDB", _yardstick("duckdb", path, check_status)
        if "json" in suffix:
            yield f"{name}: orjson loop", _orjson_loop(path, size)


def nights(folder, size):
    path = folder / "landings.jsonl"
    lines, bad = inputs.write_nights(path, size // HOURS)
    command = [*FRESHNESS, "replay", path, "--contracts", write_contracts(folder), "--until", END_MS, *JSON]
    check = partial(inputs.check_combined, size - bad, size)
    yield "replay", timed(command, check)
    yield "replay --targets", timed([*command, "--targets", "0.95,0.97,0.99,0.999"], check)
    yield "orjson loop", _orjson_loop(path, lines)


def suggest(folder, size):
    def check(text):
        schedules = [
            each["service_levels"]["partitions"] for each in yaml.safe_load(text)["pipelines"].values()
        ]
        expect("schedules", [each["every"] for each in schedules], ["hour"] * (size // HOURS))

    inputs.write_nights(folder / "landings.jsonl", size // HOURS)
    yield "suggest", timed([*FRESHNESS, "suggest", folder / "landings.jsonl"], check)


def check(folder, size):
    def count(text):
        expect("number of contracts", len(orjson.loads(text)["contracts"]), size)

    names, promise = events.names("table", size), inputs.RUNS.contracts["table_*"]
    native = write_contracts(folder, {name: promise | {"owner": f"team-{name[-2:]}"} for name in names})
    yield "check, YAML", timed([*FRESHNESS, "check", native, *JSON], count)
    table = folder / "slas.csv"
    table.write_text("pipeline,max_age_minutes\n" + "".join(f"{name},60\n" for name in names))
    yield "check, CSV", timed([*FRESHNESS, "check", table, *JSON], count)
