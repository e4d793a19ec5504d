"""How every benchmark prints its tables and writes its JSON."""

import argparse
import json
import os
import platform
import statistics
import sys
from pathlib import Path

import psutil


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    return options


def progress(text):
    print(text, file=sys.stderr, flush=True)


def spread(values):
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def show_spread(figure, style=",.0f"):
    median = f"{figure['median']:{style}}"
    if figure["min"] == figure["max"]:
        return median
    return f"{median} ({figure['min']:{style}}-{figure['max']:{style}})"


def print_table(title, header, rows):
    """Markdown, so that a table can be pasted into the docs."""
    if not rows:
        return
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def machine():
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "python": platform.python_version(),
    }


def write_json(path, results):
    if path:
        path.write_text(json.dumps({"machine": machine(), **results}, indent=2) + "\n")


def finish(path, results, failures):
    """Keep the figures that were measured, and exit 1 if any case failed."""
    write_json(path, {**results, "failures": failures})
    if failures:
        sys.exit("\n".join(f"FAILED {failure.splitlines()[0]}" for failure in failures))
