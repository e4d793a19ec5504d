"""What operators tell a running tracker. On Kafka they travel on a topic that all workers read."""

from msgspec import Struct

from tracker.model.events import Landing, Millis, Name, Observation, Run


class Snooze(Struct, tag="snooze", tag_field="command"):
    id: Name
    pattern: Name
    created_ms: Millis
    until_ms: Millis
    reason: str = ""


class CancelSnooze(Struct, tag="cancel_snooze", tag_field="command"):
    id: Name


class Retire(Struct, tag="retire", tag_field="command"):
    pipeline: Name
    at_ms: Millis


class Handover(Struct, tag="handover", tag_field="command"):
    """A piece of a renamed pipeline's history, on its way to the shard of the new name."""

    pipeline: Name
    runs: list[Run] = []
    landings: list[Landing] = []
    observations: list[Observation] = []
    last: bool = False


Command = Snooze | CancelSnooze | Retire | Handover
