"""The answer that every engine must reach, from a plain fold that shares no code with any of them."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.events import Run
from benchmarks.processes import BenchmarkError


@dataclass
class Reference:
    # By pipeline: (completion, watermark) of the latest good run. For landings, the highest event time twice.
    latest: dict = field(default_factory=dict)
    # (pipeline, run id) of every silent record, repeats included.
    silent: list = field(default_factory=list)

    def add(self, event):
        if isinstance(event, Run):
            if event.status != "success":
                return
            if event.rows_written == 0:
                self.silent.append((event.pipeline, event.run_id))
                return
            candidate = [event.completed_ms, event.max_event_time_ms]
        elif event.row_count:
            candidate = [event.max_event_time_ms] * 2
        else:
            return
        if candidate > self.latest.get(event.pipeline, []):
            self.latest[event.pipeline] = candidate

    def check_state(self, state, deduplicates):
        """`state` maps each pipeline to (watermark, silent successes)."""
        silent = self._distinct() if deduplicates else self.silent
        counts = Counter(pipeline for pipeline, _ in silent)
        expected = {name: (watermark, counts[name]) for name, (_, watermark) in self.latest.items()}
        wrong = sorted(name for name in {*expected, *state} if state.get(name) != expected.get(name))
        if wrong:
            raise BenchmarkError(
                f"wrong (watermark, silent successes) for {len(wrong):,} of {len(expected):,} pipelines: "
                f"{wrong[0]} has {state.get(wrong[0])}, not {expected.get(wrong[0])}"
            )

    def check_emitted(self, emitted):
        """`emitted` is the (pipeline, run id) of each silent success on the output topic."""
        expected, found = self._distinct(), set(emitted)
        if found != expected:
            raise BenchmarkError(
                f"the output lacks {len(expected - found):,} of {len(expected):,} silent successes, "
                f"and has {len(found - expected):,} others"
            )

    def _distinct(self):
        return set(map(tuple, self.silent))
