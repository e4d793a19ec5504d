"""OpenLineage events as runs, observations and lineage."""

from tracker.formats.openlineage.reader import LineageReader
from tracker.formats.openlineage.wire import lineage_key

__all__ = ["LineageReader", "lineage_key"]
