"""Probes: a fleet with hanging targets, and many watermarks against `dbt source freshness`."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import duckdb
from aiohttp import web

from benchmarks import report
from benchmarks.processes import ROOT, BenchmarkError, Process, now_ms
from dev.broker import free_port

PROBE = [sys.executable, "-m", "tracker", "probe"]
DBT = ROOT / ".cache" / "dbt" / "bin" / "dbt"
INTERVAL_MS = 60_000
TIMEOUT_MS = 20_000
GOAL_SPEED_UP = 5


class Targets:
    """The far ends of the fleet, of which every tenth never answers, and the sink for its events."""

    def __init__(self):
        self.stamp = ""
        self.seen = defaultdict(list)

    async def write(self, request):
        self.stamp = await request.text()
        return web.Response()

    async def read(self, request):
        if hangs(request.match_info["name"]):
            await asyncio.Event().wait()
        return web.Response(text=self.stamp or str(now_ms()))

    async def receive(self, request):
        for event in await request.json():
            self.seen[event["pipeline"]].append({**event, "received_ms": now_ms()})
        return web.json_response({})


def hangs(name):
    return name.endswith("0")


async def fleet(folder, count):
    targets, port = Targets(), free_port()
    app, url = web.Application(), f"http://127.0.0.1:{port}"
    app.add_routes(
        [
            web.post("/in", targets.write),
            web.get("/{name}", targets.read),
            web.post("/events", targets.receive),
        ]
    )
    server = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", port).start()
    names = [f"p{number}" for number in range(count)]
    probe = {"every": f"{INTERVAL_MS}ms", "timeout": f"{TIMEOUT_MS}ms", "tracer": {"name": "pulse"}}
    contracts = {
        "tracers": {"pulse": {"update": {"http": {"url": f"{url}/in", "body": "{stamp}"}}}},
        "defaults": {"service_levels": {"freshness": "10m"}, "probe": probe},
        "pipelines": {name: {"probe": {"tracer": {"http": {"url": f"{url}/{name}"}}}} for name in names},
    }
    (folder / "fleet.yaml").write_text(json.dumps(contracts))
    options = ["--url", url, "--state-dir", folder / "state", "--listen", f"127.0.0.1:{free_port()}"]
    with Process([*PROBE, "--contracts", folder / "fleet.yaml", *options], folder / "log") as process:
        give_up = now_ms() + 3 * INTERVAL_MS
        while not all(len(targets.seen[name]) >= 2 for name in names):
            if not process.running or now_ms() > give_up:
                raise BenchmarkError(f"not every probe reported twice\n{process.log[-3000:]}")
            await asyncio.sleep(0.5)
        cpu_share = process.cpu_seconds(time.time()) / (time.time() - process.spawned)
    await server.cleanup()
    if any(("error" in event) != hangs(name) for name in names for event in targets.seen[name]):
        raise BenchmarkError("a probe failed on a healthy target, or passed on a hanging one")
    gaps = {
        name: [b["received_ms"] - a["received_ms"] for a, b in pairwise(targets.seen[name])] for name in names
    }
    healthy = [abs(gap - INTERVAL_MS) for name in names if not hangs(name) for gap in gaps[name]]
    return {
        "probes": count,
        "hanging": sum(map(hangs, names)),
        "per_minute": sum(60_000 * len(each) / sum(each) for each in gaps.values()),
        "healthy_drift_ms": report.spread(healthy),
        "cpu_share": cpu_share,
        "peak_rss_mb": process.peak_rss / 1e6,
    }


def build_warehouse(folder, count):
    """The tables, a contract file and a dbt project. Gives each table's newest time."""
    now = datetime.now(UTC).replace(microsecond=0)
    newest = {f"t{number}": now - timedelta(seconds=number) for number in range(count)}
    file = folder / "warehouse.duckdb"
    with duckdb.connect(file) as warehouse:
        for name, moment in newest.items():
            rows = "SELECT range AS id, ?::TIMESTAMP - to_minutes(range) AS updated_at FROM range(100)"
            warehouse.execute(f"CREATE TABLE {name} AS {rows}", [moment.replace(tzinfo=None)])
    levels = {"freshness": {"threshold": "1d", "field": "updated_at"}}
    rule = {"loaded_at_field": "updated_at", "freshness": {"error_after": {"count": 1, "period": "day"}}}
    source = {"name": "main", "config": rule, "tables": [{"name": name} for name in newest]}
    output = {"type": "duckdb", "path": str(file), "threads": 1}
    files = {
        "contracts.yaml": {
            "defaults": {"service_levels": levels, "probe": {"sql": {"url": f"duckdb:///{file}"}}},
            "pipelines": {name: {} for name in newest},
        },
        "dbt_project.yml": {
            "name": "bench",
            "profile": "bench",
            "flags": {"send_anonymous_usage_stats": False},
        },
        "profiles.yml": {"bench": {"target": "local", "outputs": {"local": output}}},
        "models/sources.yml": {"version": 2, "sources": [source]},
    }
    (folder / "models").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return {name: int(moment.timestamp() * 1000) for name, moment in newest.items()}


def timed(command, folder):
    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    # Both tools get compiled modules, as after `pip install`, however their environments were built.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | quiet | compiled, capture_output=True, text=True
    )
    if done.returncode:
        raise BenchmarkError(
            f"{command[0]} exited with {done.returncode}\n{done.stdout[-2000:]}{done.stderr}"
        )
    return time.perf_counter() - began, done.stdout


def with_probe(folder):
    seconds, output = timed([*PROBE, "--contracts", "contracts.yaml", "--once", "--format", "json"], folder)
    return seconds, {each["pipeline"]: each.get("max_event_time_ms") for each in json.loads(output)}


def with_dbt(folder, threads):
    seconds, _ = timed([DBT, "source", "freshness", "--quiet", "--threads", str(threads)], folder)
    results = json.loads((folder / "target" / "sources.json").read_text())["results"]
    times = {
        each["unique_id"].split(".")[-1]: datetime.fromisoformat(each["max_loaded_at"]) for each in results
    }
    return seconds, {name: int(moment.timestamp() * 1000) for name, moment in times.items()}


def watermarks(folder, count, repeats):
    if not DBT.exists():
        raise BenchmarkError("dbt is missing: run `make tools`")
    expected = build_warehouse(folder, count)
    tools = {
        "freshness probe --once": with_probe,
        "dbt, 1 thread": lambda folder: with_dbt(folder, 1),
        "dbt, 4 threads": lambda folder: with_dbt(folder, 4),
    }
    times = defaultdict(list)
    # The first round is not counted: it fills the file cache, the bytecode and dbt's parse cache.
    for _ in range(repeats + 1):
        for name, tool in tools.items():
            seconds, found = tool(folder)
            if found != expected:
                raise BenchmarkError(f"{name} found other watermarks than the tables hold")
            report.progress(f"{name}: {seconds:.2f} s")
            times[name].append(seconds)
    seconds = {name: report.spread(each[1:]) for name, each in times.items()}
    ours, *theirs = (each["median"] for each in seconds.values())
    return {"tables": count, "seconds": seconds, "speed_up": min(theirs) / ours}


def show_fleet(result):
    header = ["Probes", "Hanging", "Checks a minute", "Drift of healthy checks, ms", "CPU", "Peak RSS, MB"]
    row = [
        *(result["probes"], result["hanging"], f"{result['per_minute']:,.0f}"),
        *(report.show_spread(result["healthy_drift_ms"]), f"{result['cpu_share']:.1%}"),
        f"{result['peak_rss_mb']:.0f}",
    ]
    report.print_table("One process, with a tenth of the targets hanging", header, [row])


def show_watermarks(result):
    rows = [[name, report.show_spread(each, ".2f")] for name, each in result["seconds"].items()]
    report.print_table(f"The watermarks of {result['tables']} DuckDB tables", ["Process", "Seconds"], rows)
    print(f"\n{result['speed_up']:.1f} times as fast as dbt at its best; the goal is {GOAL_SPEED_UP}.")


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--only", choices=["fleet", "watermarks"])
    parser.add_argument("--probes", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = {
        "watermarks": (lambda folder: watermarks(folder, options.tables, options.repeats), show_watermarks),
        "fleet": (lambda folder: asyncio.run(fleet(folder, options.probes)), show_fleet),
    }
    results, failures = {}, []
    for name in [options.only] if options.only else cases:
        measure, show = cases[name]
        report.progress(f"measuring {name}")
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            try:
                results[name] = measure(Path(folder))
                show(results[name])
            except BenchmarkError as error:
                report.progress(str(error))
                failures.append(f"{name}: {error}")
    report.finish(options.json, results, failures)


if __name__ == "__main__":
    main()
