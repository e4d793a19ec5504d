"""freshness explain"""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import click
import msgspec

from tracker.cli.history import History
from tracker.cli.moment import moment_options
from tracker.cli.options import format_option
from tracker.cli.output import print_json, print_rows, printable
from tracker.formats.files import ReadOptions
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.replay.explain import Explanation, explanation_of

if TYPE_CHECKING:
    from tracker.web.client import TrackerApi

_MOST_ALERTS_SHOWN = 8


@click.command()
@click.argument("pipeline")
@moment_options
@format_option()
def explain(
    pipeline: str,
    files: tuple[Path, ...],
    contracts: ContractSet | None,
    now: int,
    api: "TrackerApi | None",
    read_options: ReadOptions,
    output_format: str,
) -> None:
    """Say why PIPELINE is in its state and what is due next, from event FILES or a running tracker."""
    if contracts is not None:
        with History(files, read_options).replayed(contracts, now) as engine:
            found = engine.pipelines.get(contracts.canonical(pipeline))
            if found is None:
                from difflib import get_close_matches

                hint = "".join(
                    f"; the nearest is {n!r}" for n in get_close_matches(pipeline, engine.pipelines, 1)
                )
                raise UserError(f"no pipeline is called {pipeline!r}{hint}")
            explanation = explanation_of(found, engine, now)
    else:
        assert api is not None
        explanation = msgspec.convert(api.get(f"/api/explain/{quote(pipeline, safe='')}"), Explanation)
    if output_format == "json":
        print_json(explanation)
    elif output_format == "csv":
        rows = [{"topic": topic, "text": text} for topic, texts in _topics(explanation) for text in texts]
        print_rows(rows, "csv", ("topic", "text"))
    else:
        for topic, texts in _topics(explanation):
            if len(texts) > _MOST_ALERTS_SHOWN:
                texts[_MOST_ALERTS_SHOWN:] = [f"and {len(texts) - _MOST_ALERTS_SHOWN} more"]
            for position, text in enumerate(texts):
                print(f"{'' if position else topic:12}{printable(text)}")


def _topics(explanation: Explanation) -> list[tuple[str, list[str]]]:
    status = explanation.status
    alerts = [
        f"{each.type} ({each.severity}): {each.summary}"
        + (f" Held, because {each.held_because}." if each.held_because else "")
        for each in explanation.alerts
    ]
    topics: dict[str, list[str | None]] = {
        "Pipeline": [status.pipeline + (f" ({status.owner})" if status.owner else "")],
        "State": [status.state + (f" ({status.cause})" if status.cause else "")],
        "Why": [explanation.why],
        "Watermark": [explanation.watermark],
        "Contract": [explanation.promise, explanation.contract_source],
        "Upstream": [", ".join(explanation.upstream)],
        "Downstream": [", ".join(explanation.downstream)],
        "Open alerts": [*alerts] or ["None."],
        "Due next": [each.summary for each in explanation.due] or ["Nothing."],
    }
    return [(topic, list(filter(None, texts))) for topic, texts in topics.items()]
