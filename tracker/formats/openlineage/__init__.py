"""OpenLineage events as runs, observations and lineage."""

from tracker.formats.openlineage.reader import LineageReader, in_time_order
from tracker.formats.openlineage.wire import lineage_key

__all__ = ["LineageReader", "in_time_order", "lineage_key"]
