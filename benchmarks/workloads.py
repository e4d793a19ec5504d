"""The backlogs that are drained, and how they get onto the broker."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import orjson

from benchmarks import events, spellings
from benchmarks.answers import Reference
from benchmarks.events import MINUTE
from benchmarks.processes import ROOT, BenchmarkError, now_ms
from benchmarks.report import progress

SEED = 1
KEPT = ROOT / ".cache" / "backlogs"


@dataclass(frozen=True)
class Workload:
    # Its size, as a share of --events.
    share: float = 1
    pipelines: int = 10_000
    # The tracker's input topics that it fills. Events and pipelines are divided between them.
    roles: tuple[str, ...] = ("runs",)
    spelling: Callable = spellings.epoch
    keyed: bool = True
    skewed: bool = False
    workers: int = 1
    # The window of the pipelines that report runs, if it is not the default of 30 days.
    run_window: str | None = None

    def history(self, role, size, end_ms):
        size, pipelines = size // len(self.roles), self.pipelines // len(self.roles)
        if role == "landings":
            return events.landings(size, pipelines, end_ms, SEED)
        prefix = f"{spellings.NAMESPACE}/job" if role == "lineage" else "job"
        return events.runs(size, pipelines, end_ms, SEED, self.skewed, prefix)

    @property
    def contracts(self):
        """The threshold spans ten of a pipeline's turns, and two hours at least."""
        turn_ms = self.pipelines * events.RUN_GAP_MS * (events.SKEWED_SCHEDULE if self.skewed else 1)
        partitions = {"every": "hour", "grace": f"{events.GRACE_MINUTES}m", "target": 0.97}
        running = {"freshness": f"{max(120, 10 * turn_ms // MINUTE)}m"}
        if self.run_window:
            # Only `partitions` can set a window. Without landings it promises nothing else.
            running["partitions"] = {"every": "hour", "window": self.run_window}
        return {
            "*job_*": {"service_levels": running},
            "table_*": {"service_levels": {"freshness": "6h", "partitions": partitions}},
        }

    @property
    def shelf_life_ms(self):
        """After this long, a kept backlog's pipelines would begin to miss their deadlines."""
        return (20 if "landings" in self.roles else 60) * MINUTE


WORKLOADS = {
    "main": Workload(),
    "tenth": Workload(share=0.1),
    "two-workers": Workload(workers=2),
    "100-pipelines": Workload(pipelines=100),
    "100k-pipelines": Workload(pipelines=100_000),
    "skewed": Workload(skewed=True),
    "unkeyed": Workload(keyed=False),
    "full-window": Workload(run_window="3h"),
    "iso": Workload(spelling=spellings.iso),
    "landings": Workload(share=0.5, roles=("landings",)),
    "landings-iso": Workload(share=0.5, roles=("landings",), spelling=spellings.iso),
    "landings-full-window": Workload(share=0.5, pipelines=500, roles=("landings",)),
    "mix": Workload(share=0.5, roles=("runs", "landings")),
    "openlineage": Workload(share=0.05, roles=("lineage",), spelling=spellings.openlineage),
}


@dataclass
class Backlog:
    workload: Workload
    # By role.
    topics: dict[str, str]
    records: int
    end_ms: int
    reference: Reference


def preload(kafka, workload, size, prefix):
    end_ms = now_ms()
    backlog = Backlog(workload, {role: f"{prefix}.{role}" for role in workload.roles}, 0, end_ms, Reference())

    def records(role):
        for timestamp, event in workload.history(role, size, end_ms):
            backlog.reference.add(event)
            key = event.pipeline if workload.keyed else None
            for value in workload.spelling(event):
                backlog.records += 1
                yield timestamp, key, value

    for role, topic in backlog.topics.items():
        progress(f"loading {topic}")
        kafka.create(topic)
        kafka.publish(topic, records(role))
    if _stored(kafka, backlog.topics) != backlog.records:
        raise BenchmarkError(f"the broker did not store all {backlog.records:,} records")
    return backlog


def preload_or_reuse(kafka, name, workload, size):
    """Leaves the topics on the broker, and their reference answer in .cache, for the next run."""
    prefix = f"bench-kept-{name}-{size}"
    note = KEPT / f"{kafka.address.replace(':', '-')}-{prefix}.json"
    if note.exists():
        kept = orjson.loads(note.read_bytes())
        fresh = now_ms() - kept["end_ms"] < workload.shelf_life_ms
        if fresh and _stored(kafka, kept["topics"]) == kept["records"]:
            return Backlog(**kept | {"workload": workload, "reference": Reference(**kept["reference"])})
    kafka.delete(f"{prefix}.")
    # A new name each time, because a deleted topic's name is not free at once.
    backlog = preload(kafka, workload, size, f"{prefix}.{now_ms()}")
    KEPT.mkdir(parents=True, exist_ok=True)
    note.write_bytes(orjson.dumps(asdict(backlog) | {"workload": None}))
    return backlog


def _stored(kafka, topics):
    present = kafka.topics()
    return sum(sum(kafka.end_offsets(topic)) for topic in topics.values() if topic in present)
