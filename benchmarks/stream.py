"""Drain preloaded Kafka topics with our worker and with other stream engines, in turn."""

import os
from dataclasses import replace

from benchmarks import installs, report, topics
from benchmarks.engines import OURS, drain
from benchmarks.processes import BenchmarkError
from benchmarks.report import print_table, progress, show_spread
from benchmarks.workloads import WORKLOADS, preload, preload_or_reuse

ENGINES = [OURS, *installs.PEERS]
FAUST_EVENTS = 30_000
COLUMNS = {
    "events": ("Events", ",.0f"),
    "events_per_second": ("Drain, events/s", ",.0f"),
    "events_per_cpu_second": ("Events/CPU-s", ",.0f"),
    "drain_seconds": ("Drain, s", ".2f"),
    "total_seconds": ("From spawn, s", ".2f"),
    "peak_rss_mb": ("Peak RSS, MB", ",.0f"),
    "output_records": ("Records out", ",.0f"),
}


def parse_options():
    parser = report.parser(__doc__)
    topics.add_broker_option(parser)
    add = parser.add_argument
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="peers drain only main")
    add("--events", type=int, default=2_000_000, help="size of main; the others are shares of it")
    add("--repeats", type=int, default=5, help="drains of main by each engine")
    add("--other-repeats", type=int, default=3, help="drains of each other workload")
    add("--peer-threads", type=int, default=os.cpu_count(), help="for Pathway and Kafka Streams")
    add("--keep", action="store_true", help="reuse preloaded topics, and leave them on --broker")
    options = parser.parse_args()
    if options.keep and not options.broker:
        parser.error("--keep needs --broker: the benchmark's own broker is deleted when it ends")
    if min(options.repeats, options.other_repeats) < 1 or options.events < 1000:
        parser.error("it takes at least one repeat and 1,000 events")
    return options


class Session:
    """Loads each backlog when it is first needed, and collects every drain's figures."""

    def __init__(self, kafka, options, prefix):
        self.kafka, self.options, self.prefix = kafka, options, prefix
        self.backlogs = {}
        self.runs = {}
        self.failures = []

    def backlog(self, name, size):
        workload = WORKLOADS[name]
        data = replace(workload, workers=1)
        name = next(other for other, each in WORKLOADS.items() if each == data)
        if (name, size) not in self.backlogs:
            self.backlogs[name, size] = (
                preload_or_reuse(self.kafka, name, data, size)
                if self.options.keep
                else preload(self.kafka, data, size, f"{self.prefix}-{name}-{size}")
            )
        return replace(self.backlogs[name, size], workload=workload)

    def drain(self, engine, name):
        """Its figures, or None if it failed."""
        size = int(self.options.events * WORKLOADS[name].share)
        backlog = self.backlog(name, min(size, FAUST_EVENTS) if engine == "faust" else size)
        try:
            figures = drain(engine, self.kafka, backlog, self.options.peer_threads)
        except BenchmarkError as error:
            self.failures.append(f"{engine} on {name}: {error}")
            progress(f"FAILED {self.failures[-1]}")
            return None
        progress(f"{engine} on {name}: {figures['events_per_second']:,.0f} events/s")
        return figures

    def measure(self, engine, name):
        figures = self.drain(engine, name)
        if figures and name != "main":
            # Beside a drain of main of its own, since the machine's speed drifts from minute to minute.
            main = self.drain(OURS, "main")
            figures = main and figures | {"share": figures["events_per_second"] / main["events_per_second"]}
        if figures:
            self.runs.setdefault((engine, name), []).append(figures)

    def run(self):
        engines, workloads = self.options.engines, self.options.workloads
        if "main" in workloads:
            for turn in range(self.options.repeats):
                # Every other round runs backwards, so that no engine always meets the colder broker.
                for engine in engines if turn % 2 else reversed(engines):
                    self.measure(engine, "main")
        for name in workloads:
            if name != "main" and OURS in engines:
                for _ in range(self.options.other_repeats):
                    self.measure(OURS, name)


def summarise(runs):
    return [
        {"engine": engine, "workload": name, "runs": each}
        | {figure: report.spread([run[figure] for run in each]) for figure in each[0]}
        for (engine, name), each in runs.items()
    ]


def print_results(results):
    def cells(result):
        return [show_spread(result[figure], style) for figure, (_, style) in COLUMNS.items()]

    def ratio(one, other):
        return (
            f"{one['events_per_second']['median'] / other['events_per_second']['median']:.2f}" if one else "-"
        )

    titles = [title for title, _ in COLUMNS.values()]
    main = {each["engine"]: each for each in results if each["workload"] == "main"}
    ours = main.get(OURS)
    rows = [[name, *cells(main[name]), ratio(ours, main[name])] for name in ENGINES if name in main]
    print_table("Main workload: median (lowest-highest)", ["Engine", *titles, "Our speed / theirs"], rows)
    others = {each["workload"]: each for each in results if each["workload"] != "main"}
    rows = [[name, *cells(each), show_spread(each["share"], ".2f")] for name, each in others.items()]
    print_table("Our worker on the other workloads", ["Workload", *titles, "Speed / main"], rows)
    if "tenth" in others:
        print(f"\nTen times the events take {10 * others['tenth']['share']['median']:.1f} times as long.")


def main():
    options = parse_options()
    for engine in options.engines:
        if engine != OURS:
            installs.command(engine)
    with topics.connect(options.broker) as kafka, kafka.scratch() as (prefix, _):
        session = Session(kafka, options, prefix)
        session.run()
    results = summarise(session.runs)
    print_results(results)
    report.finish(options.json, {"drains": results}, session.failures)


if __name__ == "__main__":
    main()
