"""Names are compared exactly, so a slip in one splits a pipeline's history in two without any error."""

import unicodedata
from collections.abc import Iterator, Mapping

from tracker.core.pipeline import Pipeline


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .,;")


def look_alikes(pipelines: Mapping[str, Pipeline]) -> Iterator[str]:
    """A note for each pipeline with no contract whose name is nearly another's."""
    first: dict[str, str] = {}
    for name in sorted(pipelines, key=lambda each: not pipelines[each].terms.promised):
        twin = first.setdefault(_folded(name), name)
        if twin != name and not pipelines[name].terms.promised:
            yield f"{name!a} has no contract and is counted apart from {twin!a}; `aliases` would join them"
