"""Run every benchmark in turn, with its defaults, and gather their results in one JSON file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.processes import ROOT

MODULES = ["stream", "latency", "interfaces", "probes"]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=MODULES, default=MODULES)
    parser.set_defaults(json=ROOT / ".cache" / "benchmarks.json")
    options = parser.parse_args()
    results, failures = {}, []
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        for name in options.only:
            print(f"\n# {name}", flush=True)
            part = Path(folder) / f"{name}.json"
            if code := subprocess.call(
                [sys.executable, "-m", f"benchmarks.{name}", "--json", part], cwd=ROOT
            ):
                failures.append(f"{name} exited with {code}")
            if part.exists():
                results[name] = json.loads(part.read_text())
    options.json.parent.mkdir(parents=True, exist_ok=True)
    report.progress(f"\nwriting {options.json}")
    report.finish(options.json, results, failures)


if __name__ == "__main__":
    main()
