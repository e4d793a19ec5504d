"""/metrics. A worker exports the pipelines of its own shards only."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tracker.core.pipeline import Pipeline
from tracker.core.state import EMPTY
from tracker.core.views import budget_of, slis_of, watched
from tracker.live.session import wall_ms
from tracker.live.shell import Shell
from tracker.web.slices import in_slices

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

PER_PIPELINE = {
    "freshness_data_age_seconds": "Now minus the watermark. Absent while there is no data.",
    "freshness_watermark_timestamp_seconds": "The newest event time that readers can rely on.",
    "freshness_max_age_seconds": "The contract's threshold.",
    "freshness_in_breach": "1 while a breach is open.",
    "freshness_silent_success_runs_total": "Runs that succeeded and wrote no rows.",
    "freshness_sli_ratio": "Good over total in the contract's window.",
    "freshness_error_budget_remaining_ratio": "The share of the budget left; below 0 when overspent.",
    "freshness_burn_rate": "How fast the last `window` partitions spent the budget; 1 is exactly on target.",
}


class _Own(Collector):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def collect(self) -> Iterator[Metric]:
        shell = self._shell
        counters, readiness, session = shell.counters, shell.readiness(), shell.session
        for name, about, count in (
            ("events", "Events read.", counters.events),
            ("refusals", "Records refused.", counters.refusals),
            ("alerts", "Alert records written.", counters.alerts),
            ("input_lost_records", "Input that was deleted before it was read.", counters.lost_records),
        ):
            yield CounterMetricFamily(f"freshness_{name}", about, count)
        for name, about, value in (
            ("clock_lag_seconds", "How far the timers are behind real time.", readiness.clock_lag_seconds),
            ("last_checkpoint_timestamp_seconds", "The last checkpoint.", counters.last_checkpoint_ms / 1000),
            ("contracts_load_ok", "0 while the contract files are broken.", shell.contracts.error is None),
            (
                "pipelines",
                "Pipelines in this worker's shards.",
                len(session.engine.pipelines) if session else 0,
            ),
            ("shards_owned", "Shards that this worker is watching.", len(session.stores) if session else 0),
            ("shards", "Shards of the whole fleet.", shell.shard_count),
        ):
            yield GaugeMetricFamily(f"freshness_{name}", about, value)
        labels = ["topic", "partition"]
        lag = GaugeMetricFamily("freshness_input_lag_records", "Records not yet read.", labels=labels)
        stalled = GaugeMetricFamily("freshness_input_stalled", "1 if it holds up the timers.", labels=labels)
        for each in shell.inputs():
            lag.add_metric([each.topic, str(each.partition)], each.records)
            stalled.add_metric([each.topic, str(each.partition)], each.stalled is not None)
        yield from (lag, stalled)


class Metrics:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._registry = CollectorRegistry()
        self._registry.register(_Own(shell))
        ProcessCollector(registry=self._registry)

    async def render(self) -> list[bytes]:
        session = self._shell.session
        families: list[list[bytes]] = [[] for _ in PER_PIPELINE]
        async for pipelines in in_slices(watched(session.engine.pipelines) if session else []):
            if session is None or self._shell.session is not session:
                # The shards have moved, and their new owner exports them.
                families = [[] for _ in PER_PIPELINE]
                break
            for family, lines in zip(families, _samples(pipelines, session.engine.clock.now), strict=True):
                family.append("".join(lines).encode())
        pieces = [generate_latest(self._registry)]
        for (name, about), family in zip(PER_PIPELINE.items(), families, strict=True):
            kind = "counter" if name.endswith("_total") else "gauge"
            pieces += [f"# HELP {name} {about}\n# TYPE {name} {kind}\n".encode(), *filter(None, family)]
        return pieces


def _samples(pipelines: Sequence[Pipeline], clock_ms: int) -> list[list[str]]:
    # Written directly: the client library needs several times as long for a fleet's worth of samples.
    families: list[list[str]] = [[] for _ in PER_PIPELINE]
    age, mark, limit, breach, silent, sli, left, burn = (family.append for family in families)
    now = wall_ms()
    for pipeline in pipelines:
        name = pipeline.name.replace("\\", "\\\\").replace('"', '\\"')
        label, state = f'pipeline="{name}"', pipeline.state
        if watermark := pipeline.watermark.ms:
            age(f"freshness_data_age_seconds{{{label}}} {max(now - watermark, 0) / 1000}\n")
            mark(f"freshness_watermark_timestamp_seconds{{{label}}} {watermark / 1000}\n")
        if pipeline.terms.threshold_ms is not None:
            limit(f"freshness_max_age_seconds{{{label}}} {pipeline.terms.threshold_ms / 1000}\n")
            breach(f"freshness_in_breach{{{label}}} {int('breach' in state.episodes)}\n")
        silent(f"freshness_silent_success_runs_total{{{label}}} {state.runs.total.get(EMPTY, 0)}\n")
        for indicator, figure in slis_of(pipeline, clock_ms).items():
            if figure.total:
                sli(f'freshness_sli_ratio{{indicator="{indicator}",{label}}} {figure.good / figure.total}\n')
        if budget := budget_of(pipeline, clock_ms):
            left(f"freshness_error_budget_remaining_ratio{{{label}}} {budget['remaining_ratio']}\n")
            for window, rate in budget["burn_rates"].items():
                burn(f'freshness_burn_rate{{{label},window="{window}"}} {rate}\n')
    return families
