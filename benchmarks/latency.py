"""Time breaches, scrapes and restarts of the live worker, and weigh what it stores."""

from benchmarks import breaches, report, restarts, topics
from benchmarks.processes import BenchmarkError
from benchmarks.report import print_table, progress, show_spread

PARTS = ["breaches", "storm", "restarts"]
STORM_PIPELINES = 10_000


def parse_options():
    parser = report.parser(__doc__)
    topics.add_broker_option(parser)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--workers", nargs="+", type=int, default=[1, 2])
    add("--pipelines", nargs="+", type=int, default=[10_000, 100_000], help="healthy ones, beside breaches")
    add("--rate", type=int, default=10_000, help="events per second, beside breaches")
    add("--seconds", type=int, default=10, help="time over which each case's breaches are spread")
    add("--events", type=int, default=1_000_000, help="history behind the restarts")
    return parser.parse_args()


def cases(kafka, options):
    """(part, description, a function that gives the case's results)"""
    for size in options.workers:
        for pipelines in options.pipelines:
            arguments = (kafka, size, pipelines, options.rate, options.seconds)
            yield "breaches", f"{size} x {pipelines:,}", lambda a=arguments: breaches.under_load(*a)
        yield (
            "storm",
            f"{size} x {STORM_PIPELINES:,}",
            lambda n=size: [breaches.storm(kafka, n, STORM_PIPELINES)],
        )
    yield "restarts", f"{options.events:,} events", lambda: [restarts.measure(kafka, options.events)]


def _print_figures(title, columns, results):
    def show(figure):
        if figure is None:
            return "not scraped"
        return show_spread(figure) if isinstance(figure, dict) else f"{figure:,.0f}"

    print_table(title, list(columns.values()), [[show(each[key]) for key in columns] for each in results])


def print_results(results):
    columns = {
        "workers": "Workers",
        "pipelines": "Pipelines",
        "events_per_second": "Events/s",
        "scrape_ms": "Scrape, ms",
        "breaches": "Breaches",
        "p50_ms": "p50, ms",
        "p99_ms": "p99, ms",
        "max_ms": "Worst, ms",
        "peak_rss_mb": "Peak RSS, MB",
    }
    _print_figures("From deadline to readable breach", columns, results["breaches"])
    columns = {"workers": "Workers", "breaches": "Breaches", "first_ms": "First, ms", "last_ms": "Last, ms"}
    _print_figures("Every pipeline breaches at once", columns, results["storm"])
    for each in results["restarts"]:
        rows = [["Scrape, ms", show_spread(each["scrape_ms"])]]
        rows += [[f"Restart, {how}, s", f"{took:.2f}"] for how, took in each["restart_seconds"].items()]
        rows += [[f"Bytes per event, {at}", f"{size:.1f}"] for at, size in each["bytes_per_event"].items()]
        title = f"One worker after {each['events']:,} events of {each['pipelines']:,} pipelines"
        print_table(title, ["Measure", "Result"], rows)


def main():
    options = parse_options()
    results, failures = {part: [] for part in PARTS}, []
    with topics.connect(options.broker) as kafka:
        for part, description, run in cases(kafka, options):
            if part in options.parts:
                progress(f"{part}: {description}")
                try:
                    results[part].extend(run())
                except BenchmarkError as error:
                    failures.append(f"{part}, {description}: {error}")
                    progress(f"FAILED {failures[-1]}")
    print_results(results)
    report.finish(options.json, results, failures)


if __name__ == "__main__":
    main()
