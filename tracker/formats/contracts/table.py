"""The two-column table of pipelines and their maximum age in minutes."""

import csv
from pathlib import Path

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.levels import read_whole_minutes
from tracker.formats.contracts.nodes import Node
from tracker.model.contracts import Contract, Freshness


def read_contract_table(path: Path, into: Collected, *, named: bool) -> None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        if not {"pipeline", "max_age_minutes"} <= set(rows.fieldnames or ()):
            return
        for row in rows:
            age = Node(row["max_age_minutes"], str(path), rows.line_num, "max_age_minutes")
            freshness = Freshness(threshold_ms=read_whole_minutes(age), whole_minutes=True)
            into.add(Contract(name=row["pipeline"], freshness=freshness, source=age.where))
