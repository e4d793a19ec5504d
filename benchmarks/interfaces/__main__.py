"""Time each command as a whole process, and the HTTP interface, at two sizes a factor of ten apart."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import report, topics
from benchmarks.interfaces import commands, services
from benchmarks.interfaces.inputs import HOURS
from benchmarks.processes import BenchmarkError
from benchmarks.report import print_table, progress, show_spread


class Part(NamedTuple):
    title: str
    cases: Callable
    # The smaller size, if its input has one.
    size: int = 0
    unit: str = ""
    # Sizes are multiples of this.
    step: int = 2
    needs_broker: bool = False


PARTS = {
    "startup": Part("Start-up", commands.startup),
    "examples": Part("The examples", commands.examples),
    "formats": Part("Runs of 1,000 pipelines, by file format", commands.formats, 100_000, "runs"),
    "nights": Part("Thirty nights of hourly pipelines", commands.nights, 72_000, "landings", HOURS),
    "topics": Part("Replay from topics", services.topics, 100_000, "runs", needs_broker=True),
    "send": Part("Sending a file", services.send, 100_000, "runs", needs_broker=True),
    "post": Part("Posting batches", partial(services.post, services.BATCH_EVENTS), 20_000, "runs"),
    "post-singly": Part("Posting single events", partial(services.post, 1), 200, "runs"),
    "reads": Part("Metrics, API and pages", services.reads, 1000, "pipelines"),
    "suggest": Part("Suggesting contracts", commands.suggest, 14_400, "landings", HOURS),
    "check": Part("Loading contracts", commands.check, 1000, "contracts"),
}


def parse_options():
    parser = report.parser(__doc__)
    topics.add_broker_option(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; 0.05 is a quick check")
    return parser.parse_args()


def measure(part, kafka, scale):
    """Yields the figures of each case at each size."""
    if not part.size:
        yield from ({"case": case} | figures for case, figures in part.cases())
        return
    small = max(round(part.size * scale / part.step), 1) * part.step
    cases = partial(part.cases, kafka) if part.needs_broker else part.cases
    for size in (small, 10 * small):
        progress(f"{part.title}: {size:,} {part.unit}")
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            yield from ({"case": case, "size": size} | figures for case, figures in cases(Path(folder), size))


def print_part(part, results):
    def ms(result):
        return show_spread({key: 1000 * value for key, value in result["seconds"].items()}, ",.1f")

    if not part.size:
        print_table(part.title, ["Case", "ms"], [[each["case"], ms(each)] for each in results])
        return
    sizes = sorted({each["size"] for each in results})
    smaller = {each["case"]: each for each in results if each["size"] == sizes[0]}
    rows = []
    for large in (each for each in results if each["size"] > sizes[0]):
        small, seconds = smaller[large["case"]], large["seconds"]["median"]
        ratio, rate = seconds / small["seconds"]["median"], large["size"] / seconds
        shown_rate = "" if part.unit == "pipelines" else f"{rate:,.0f}"
        rows.append(
            [large["case"], ms(small), ms(large), f"{ratio:.1f}", shown_rate, f"{large['peak_rss_mb']:,.0f}"]
        )
    header = ["Case", *(f"{size:,} {part.unit}, ms" for size in sizes), "Ratio", "Per second", "Peak RSS, MB"]
    print_table(part.title, header, rows)


def main():
    options = parse_options()
    results, failures = {}, []
    for name in options.only:
        part, results[name] = PARTS[name], []
        # A broker runs only beside the parts that use it, since it takes cores from the others.
        with ExitStack() as stack:
            kafka = stack.enter_context(topics.connect(options.broker)) if part.needs_broker else None
            try:
                for figures in measure(part, kafka, options.scale):
                    results[name].append(figures)
            except BenchmarkError as error:
                failures.append(f"{name}, after {len(results[name])} cases: {error}")
                progress(f"FAILED {failures[-1]}")
        print_part(part, results[name])
    report.finish(options.json, results, failures)


if __name__ == "__main__":
    main()
