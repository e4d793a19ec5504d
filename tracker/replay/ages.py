"""How a pipeline's watermark moved, worked out again from its history by the core's own rules."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tracker.core.pipeline import Pipeline
from tracker.core.state import WROTE, LandingRow, Marks, RunRow
from tracker.core.watermark import note_landing, note_run, watermark_of

_Timed = tuple[int, RunRow | LandingRow]


class Ages(NamedTuple):
    since_ms: int
    until_ms: int
    # (from when, watermark), oldest first. The first may be from before the range.
    steps: list[tuple[int, int]]
    # Why it shows less than was asked for.
    remark: str = ""


def ages_of(pipeline: Pipeline, since_ms: int, until_ms: int, most_rows: int) -> Ages:
    """Reads the newest `most_rows` runs and landings at most, and begins later if those do not reach back."""
    state, terms, current = pipeline.state, pipeline.terms, pipeline.watermark
    last = [(current.set_ms, current.ms)] if current.ms else []
    if terms.probed or state.marks.observed:
        remark = "Only a probe's newest look is kept, so the line begins there."
        return Ages(max(since_ms, min(state.watched_ms, until_ms - 1)), until_ms, last, remark)
    events: list[_Timed] = []
    remark = ""
    sources: list[Iterator[_Timed]] = [_runs(pipeline, since_ms), _landings(pipeline, since_ms)]
    for newest_first in sources:
        found = list(islice(newest_first, most_rows))
        events += found
        if len(found) == most_rows and found[-1][0] > since_ms:
            since_ms, remark = found[-1][0], f"Drawn from the newest {most_rows:,} events."
    events.sort(key=lambda each: each[0])
    marks, steps = Marks(), list[tuple[int, int]]()
    for at, row in events:
        if isinstance(row, RunRow):
            note_run(marks, row)
        else:
            note_landing(marks, row)
        if at < current.set_ms and (watermark := watermark_of(marks, terms).ms):
            steps.append((at, watermark))
    steps += last
    begins = min(state.watched_ms, steps[0][0]) if steps else state.watched_ms
    return Ages(min(max(since_ms, begins), until_ms - 1), until_ms, steps, remark)


def _runs(pipeline: Pipeline, since_ms: int) -> Iterator[tuple[int, RunRow]]:
    for row in pipeline.runs.before():
        yield row.at_ms, row
        if row.at_ms <= since_ms and row.code == WROTE and not row.backfill:
            return


def _landings(pipeline: Pipeline, since_ms: int) -> Iterator[tuple[int, LandingRow]]:
    for row in pipeline.landings.before() if pipeline.state.landings else ():
        yield row.landed_ms, row
        if row.landed_ms <= since_ms and row.watermark_ms:
            return
