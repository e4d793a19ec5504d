"""The newest event time in a table."""

from functools import partial

from tracker.model.contracts import Contract
from tracker.model.events import Observation
from tracker.model.probes import Probe
from tracker.probes.checks import Check, Context
from tracker.probes.databases import Database
from tracker.probes.tables import Table


class WatermarkCheck(Check):
    kind = "watermark"

    def __init__(self, contract: Contract, probe: Probe, database: Database, context: Context) -> None:
        every_ms = probe.interval_ms(contract.freshness.threshold_ms)
        super().__init__(contract.name, every_ms, probe.timeout_ms, context)
        assert probe.sql
        self._database = database
        self._table = Table(contract, probe.sql, database.quote)
        # All looks at one file go together, so that its writer finds it unlocked nearly always.
        self.staggered = not database.is_file

    async def run(self) -> None:
        clock, newest = self.context.clock, None
        with self.attempt() as outcome:
            newest = await self._database.run(
                partial(self._table.watermark, now_ms=clock()), self.timeout_ms, self
            )
        self.context.emit(Observation(self.name, clock(), newest, error=outcome.error))
        self.conclude(outcome.error)
