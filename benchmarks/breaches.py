"""How long after its deadline a breach can be read from the alerts topic."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import orjson

from benchmarks import report, traffic
from benchmarks.events import MINUTE, names
from benchmarks.processes import BenchmarkError, now_ms, wait_for
from benchmarks.worker import all_committed, all_ready, fleet

THRESHOLD_MS = 10 * MINUTE
CONTRACTS = {"*": {"service_levels": {"freshness": f"{THRESHOLD_MS // MINUTE}m"}}}
# Not a round number, so that deadlines fall on every phase of a worker's own timers.
DEADLINE_GAP_MS = 23
# The time from publishing the runs that set the deadlines to the first deadline.
NOTICE_MS = 2000
PATIENCE_MS = 30_000
SCRAPE_GAP_SECONDS = 1


class Live(NamedTuple):
    """Running workers that have read all of their input."""

    kafka: object
    runs: str
    alerts: str
    workers: list


@contextmanager
def _live(kafka, size, pipelines):
    with kafka.scratch() as (app_id, folder):
        runs = f"{app_id}.input"
        kafka.create(runs)
        kafka.publish(runs, (traffic.good_run(name, "first") for name in pipelines))
        with (
            fleet(size, kafka, app_id, folder, CONTRACTS, {"runs": runs}) as workers,
            kafka.committed_to_end(app_id, [runs]) as at_end,
        ):
            wait_for(lambda: all_ready(workers) and at_end() and all_committed(workers), "ready", workers)
            yield Live(kafka, runs, f"{app_id}.alerts", workers)


def _delays_ms(live, deadlines):
    """Give each pipeline a run whose data goes stale at its deadline, and wait for all their breaches."""
    waiting, delays = dict(deadlines), []
    give_up = max(deadlines.values()) + PATIENCE_MS
    with live.kafka.reader(live.alerts) as reader:
        runs = (traffic.good_run(name, "last", due - THRESHOLD_MS) for name, due in deadlines.items())
        live.kafka.publish(live.runs, runs)
        while waiting and now_ms() < give_up:
            first = reader.poll(0.1)
            messages = [first, *reader.consume(10_000, 0)] if first is not None else []
            read_at = time.time() * 1000
            for alert in (orjson.loads(each.value()) for each in messages if not each.error()):
                if alert["type"] == "breach" and alert["pipeline"] in waiting:
                    delays.append(read_at - waiting.pop(alert["pipeline"]))
    if waiting:
        raise BenchmarkError(f"{len(waiting):,} of {len(deadlines):,} breaches never came")
    if min(delays) < 0:
        raise BenchmarkError(f"a breach came {-min(delays):.0f} ms before its deadline")
    return delays


def scrape_ms(worker):
    began = time.perf_counter()
    worker.get("/metrics")
    return (time.perf_counter() - began) * 1000


@contextmanager
def _scraping(workers):
    """Gives a list that fills with the scrapes' durations."""
    durations, done = [], threading.Event()

    def scrape(worker):
        while not done.wait(SCRAPE_GAP_SECONDS):
            durations.append(scrape_ms(worker))

    with ThreadPoolExecutor() as pool:
        scrapers = [pool.submit(scrape, worker) for worker in workers]
        try:
            yield durations
        finally:
            done.set()
    for scraper in scrapers:
        scraper.result()


def under_load(kafka, size, pipelines, rate, seconds):
    """Two results from one set of workers: left alone, and then while they are scraped."""
    healthy = names("job", pipelines)
    with _live(kafka, size, healthy) as live, traffic.steady(kafka, live.runs, healthy, rate) as sent:
        wait_for(lambda: sent.value, "the traffic began", seconds=30)
        for scraped in (False, True):
            began, sent_before = now_ms(), sent.value
            doomed = names("scraped" if scraped else "quiet", seconds * 1000 // DEADLINE_GAP_MS)
            deadlines = {name: began + NOTICE_MS + n * DEADLINE_GAP_MS for n, name in enumerate(doomed)}
            with _scraping(live.workers if scraped else []) as scrapes:
                delays = _delays_ms(live, deadlines)
            percentiles = statistics.quantiles(delays, n=100, method="inclusive")
            yield {
                "workers": size,
                "pipelines": pipelines,
                "scraped": scraped,
                "events_per_second": (sent.value - sent_before) * 1000 / (now_ms() - began),
                "breaches": len(delays),
                "p50_ms": percentiles[49],
                "p99_ms": percentiles[98],
                "max_ms": max(delays),
                "scrape_ms": report.spread(scrapes) if scrapes else None,
                "peak_rss_mb": sum(worker.peak_rss for worker in live.workers) / 1e6,
            }


def storm(kafka, size, pipelines):
    doomed = names("job", pipelines)
    with _live(kafka, size, doomed) as live:
        delays = _delays_ms(live, dict.fromkeys(doomed, now_ms() + 2 * NOTICE_MS))
    return {"workers": size, "breaches": len(delays), "first_ms": min(delays), "last_ms": max(delays)}
