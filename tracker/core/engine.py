"""The core's one entry point. Shells feed it events and time, and collect alerts and changed records.

An event changes its own pipeline and, if that could change an alert, wakes it. Woken pipelines are reviewed
once all events of the instant are in, and timers fire in time order with the clock set to each. So alerts
depend on the events and their arrival times, and not on how a shell cuts them into batches.
"""

from collections.abc import Iterable, Mapping
from itertools import repeat

from msgspec import Struct

from tracker.core import feeds, keys, partitions, windows
from tracker.core.clock import IMPORTED_MS, Clock
from tracker.core.episodes import Episodes
from tracker.core.handover import FORWARDING_MS, forwarded, hand_over
from tracker.core.holds import Holds
from tracker.core.landings import apply_landing
from tracker.core.lineage import Graph
from tracker.core.observations import apply_observation
from tracker.core.pipeline import Pipeline
from tracker.core.reviews import Reviews
from tracker.core.roster import Roster
from tracker.core.routine import Routine
from tracker.core.runs import apply_run
from tracker.core.shared import SharedMap
from tracker.core.snoozes import Snoozes
from tracker.core.timeline import Archive, EmptyArchive, Records
from tracker.core.watermark import CLOCK_TOLERANCE_MS
from tracker.model.alerts import Alert
from tracker.model.commands import CancelSnooze, Command, Handover, Retire, Snooze
from tracker.model.contracts import ContractSet
from tracker.model.errors import RefusedError
from tracker.model.events import Event, Landing, Lineage, Observation, Run, time_of
from tracker.model.times import DAY, WEEK, format_duration, format_time

DEFAULT_RETENTION_MS = 90 * DAY

_EARLIEST_DELAY_MS = -CLOCK_TOLERANCE_MS

Input = Event | Command


class Changes(Struct):
    """What one shard has to commit, all or nothing."""

    records: Records = {}
    alerts: list[Alert] = []
    commands: list[Command] = []


class Engine:
    def __init__(
        self,
        contracts: ContractSet,
        now: int,
        *,
        wall: int = 0,
        archives: Mapping[int, Archive] | None = None,
        shard_count: int = 1,
        retention_ms: int = DEFAULT_RETENTION_MS,
        known_from_ms: int = 0,
    ) -> None:
        """`archives` are the shards that this engine owns, the least recently checkpointed first.

        Without `wall` it is a replay, which has no backlog and no feeds: both are about arrival.
        """
        archives = {0: EmptyArchive()} if archives is None else archives
        copies = list(archives.values())
        self.clock = Clock(now, wall, retention_ms)
        self.clock.known_from_ms = known_from_ms
        self.roster = Roster(archives, shard_count, self.clock)
        self.snoozes = Snoozes(copies)
        self.feeds = feeds.Feeds(copies)
        self.graph = Graph(copies, self.roster.settled, self.roster.terms_of, self.snoozes)
        self.open_lineage_runs = SharedMap(keys.OPEN_LINEAGE_RUN, bytes, copies)
        self.alerts = Episodes(self.clock, Holds(self.clock, self.snoozes, self.feeds, self.graph))
        self._reviews = Reviews(self.alerts, self.feeds)
        self._least_retention_ms = retention_ms
        self._pending = {shard: Changes() for shard in archives}
        # By new name: the shard of the old one, and until when it passes events on.
        self._renamed: dict[str, tuple[int, int]] = {}
        self._flushed: list[Pipeline] = []
        self._routine = Routine(self.clock, self._reviews, self.roster, self.graph, self.feeds)
        self.set_contracts(contracts)

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        """Their state is as of this call or later."""
        self._routine.settle()
        return self.roster.pipelines

    def set_contracts(self, contracts: ContractSet) -> None:
        clock, roster = self.clock, self.roster
        self._routine.forget_names()
        roster.set_contracts(contracts)
        longest = max((each.window_ms for each in contracts.contracts), default=0)
        clock.retention_ms = max(self._least_retention_ms, longest + WEEK)
        for pipeline in list(self.pipelines.values()):
            self._rebind(pipeline)
        for name in contracts.named:
            roster.admit(name, clock.present)
        self.graph.set_contracts(contracts, clock.present)
        for pipeline in (*self.pipelines.values(), *roster.internal.values()):
            if pipeline.terms.contract.upstream:
                self.graph.link(pipeline.name, clock.present)
            self._reviews.wake(pipeline)

    def apply(self, inputs: Iterable[Input], arrivals: Iterable[int]) -> list[tuple[Input, str]]:
        """Apply inputs in the order of their arrival times; everything that arrived earlier is in.

        Gives the refused ones that belong to this engine's shards, with the reason.
        """
        clock, alerts, reviews = self.clock, self.alerts, self._reviews
        routes, copies = self.roster.routes, self.graph.copies.data
        refused: list[tuple[Input, str]] = []
        for event, arrival in self._routine.unusual(zip(inputs, arrivals, strict=False)):
            now = clock.now
            try:
                if type(event) is Run:
                    at, rule = event.completed_ms, apply_run
                elif type(event) is Landing:
                    at, rule = event.landed_ms, apply_landing  # type: ignore[assignment]
                elif type(event) is Observation:
                    at, rule = event.observed_ms, apply_observation  # type: ignore[assignment]
                else:
                    self._obey(event)
                    continue
                delay = arrival - at
                if delay > IMPORTED_MS:
                    clock.import_seen_ms = now
                elif delay < _EARLIEST_DELAY_MS:
                    ahead = format_duration(-delay)
                    raise RefusedError(
                        f"its time, {format_time(at)}, is {ahead} after its arrival (limit: 5m)"
                    )
                if copies:
                    self.note_upstream(event)
                try:
                    pipeline = routes[event.pipeline]
                except KeyError:
                    pipeline = self._admit(event)
                if pipeline is not None and not (
                    pipeline.streak and pipeline.streak.has(event, pipeline.terms)
                ):
                    pipeline.settle()
                    if not pipeline.changed:
                        reviews.note_change(pipeline)
                    if rule(pipeline, event, alerts):
                        self._wake_for_event(pipeline, at)
            except RefusedError as error:
                if self.roster.shard_of(event.pipeline) in self._pending:
                    refused.append((event, str(error)))
        return refused

    def advance(self, until_ms: int) -> None:
        """Everything published up to this instant has been applied: fire what is due."""
        self._reviews.advance(until_ms)

    def caught_up(self) -> None:
        """The backlog is read, so what is still open is news."""
        clock = self.clock
        if clock.in_backlog:
            # A stalled input keeps the clock behind the wall for as long as it likes.
            wall, clock.wall, clock.in_backlog = clock.wall, clock.now, False
            self._reviews.wake_holding()
            self.advance(clock.now)
            clock.wall = wall

    def conclude(self, until_ms: int) -> None:
        """End a replay. No more reports can come, so the last deadlines need no `report_delay`."""
        self.advance(until_ms)
        self.clock.wall = self.clock.now
        for pipeline in self.pipelines.values():
            if pipeline.terms.schedule:
                partitions.judge_due(pipeline, self.alerts, until_ms)
            windows.review(pipeline, self.alerts, until_ms)

    def note_upstream(self, event: Run | Landing | Observation) -> None:
        """Keep the copies of upstream marks current. Also for an event that its own shard has seen before."""
        if was_stale := self.graph.note(event, self.clock.now):
            for name in self.graph.affected_by(was_stale):
                pipeline = self.roster.settled(name)
                if pipeline in self.alerts.holding:
                    self._reviews.wake(pipeline)

    def take_alerts(self) -> list[Alert]:
        """For a shell that publishes nothing."""
        outbox, self.alerts.outbox = self.alerts.outbox, []
        return [alert for _, alert in outbox]

    def take_commands(self) -> list[Command]:
        """For a shell that owns every shard, and so can apply them itself."""
        taken = [command for changes in self._pending.values() for command in changes.commands]
        for changes in self._pending.values():
            changes.commands = []
        return taken

    def collect(self) -> dict[int, Changes]:
        """What changed since the last call. Until `stored`, the engine may be read but not changed."""
        pending, self._pending = self._pending, {shard: Changes() for shard in self._pending}
        self._flushed = self._routine.take_changed()
        for pipeline in self._flushed:
            pipeline.flush(pending[pipeline.shard].records)
        shared: Records = {}
        for each in (self.snoozes.stored, self.feeds.stored, self.graph.edges, self.graph.copies):
            each.flush(shared)
        self.open_lineage_runs.flush(shared)
        for changes in pending.values():
            changes.records.update(shared)
        for shard, alert in self.alerts.outbox:
            pending[shard].alerts.append(alert)
        self.alerts.outbox = []
        return pending

    def stored(self) -> None:
        """The collected records are in the archives."""
        for pipeline in self._flushed:
            pipeline.stored()
        self._flushed = []

    def _admit(self, event: Run | Landing | Observation) -> Pipeline | None:
        if isinstance(event, Observation) and event.check == "tracer":
            return self.roster.admit_internal(event.pipeline)
        # From a prompt event's own time, as in a replay, so that both derive the same alerts.
        at, now = time_of(event), self.clock.now
        pipeline = self.roster.admit(event.pipeline, at if now - at <= IMPORTED_MS else now)
        if pipeline and pipeline.terms.contract.upstream:
            self.graph.link(pipeline.name, self.clock.now)
        if pipeline is None and self._renamed:
            self._forward(event)
        return pipeline

    def _forward(self, event: Run | Landing | Observation) -> None:
        """The new name's worker may still have the old contracts, and take this event for ours."""
        name = self.roster.contracts.canonical(event.pipeline)
        shard, until_ms = self._renamed.get(name, (0, 0))
        if self.clock.now < until_ms:
            self.roster.routes.pop(event.pipeline, None)
            self._pending[shard].commands.append(forwarded(event, name))

    def _wake_for_event(self, pipeline: Pipeline, at_ms: int) -> None:
        state, now = pipeline.state, self.clock.now
        if 0 < state.retired_ms < at_ms:
            pipeline.revive(now)
        # On a first start the contracts are loaded now, but the topics tell of earlier times.
        if now < state.watched_ms and pipeline.watermark.ms:
            state.watched_ms = now
        self._reviews.timers.wake(pipeline, now)

    def _obey(self, order: Command | Lineage) -> None:
        now = self.clock.now
        if isinstance(order, Lineage):
            self.graph.declare(order, now)
            return
        if isinstance(order, Snooze):
            self.snoozes.add(order, now)
        elif isinstance(order, CancelSnooze):
            self.snoozes.cancel(order.id, now)
        elif isinstance(order, Retire):
            name = self.roster.contracts.canonical(order.pipeline)
            self.graph.retire(name, order.at_ms)
            if pipeline := self.roster.settled(name):
                pipeline.state.retired_ms, pipeline.watchful = order.at_ms, True
                self._reviews.wake(pipeline)
        else:
            self._take_over(order)
        self._reviews.wake_holding()

    def _take_over(self, handover: Handover) -> None:
        """This history was alerted on under its old name, so it raises nothing again."""
        now = self.clock.import_seen_ms = self.clock.now
        events: list[Event] = [*handover.runs, *handover.landings, *handover.observations]
        self.alerts.muted = True
        self.apply(sorted(events, key=time_of), repeat(now))
        pipeline = self.roster.settled(self.roster.contracts.canonical(handover.pipeline))
        if handover.last and pipeline and pipeline.terms.schedule:
            partitions.judge_due(pipeline, self.alerts, now - pipeline.terms.report_delay_ms - IMPORTED_MS)
            self._reviews.wake(pipeline)
        self.alerts.muted = False

    def _rebind(self, pipeline: Pipeline) -> None:
        name, now, end_episodes = pipeline.name, self.clock.present, self._reviews.end_episodes
        new_name, terms = self.roster.contracts.canonical(name), self.roster.terms_of(name)
        if new_name != name:
            end_episodes(pipeline, now, f"{name} is now called {new_name}.")
            self._pending[pipeline.shard].commands += hand_over(pipeline, new_name)
            self._renamed[new_name] = pipeline.shard, now + FORWARDING_MS
        elif pipeline.state.episodes:
            if pipeline.terms.promised and not terms.promised:
                # Under the old terms, so that the resolution still names the owner.
                end_episodes(pipeline, now, f"{name} no longer has a contract.")
            pipeline.terms = terms
            end_episodes(pipeline, now, f"The contract of {name} no longer promises this.", terms.covers)
        pipeline.bind(terms)
        if new_name != name or not (terms.promised or pipeline.has_events):
            pipeline.erase(self._pending[pipeline.shard].records)
            del self.pipelines[name]
