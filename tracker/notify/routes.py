"""Which receivers an alert goes to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from tracker.model.alerts import Alert

Kind = Literal["alertmanager", "webhook", "apprise"]


@dataclass(frozen=True)
class Target:
    """One address of a receiver. Its name is what logs, metrics and its queue know it by."""

    name: str
    kind: Kind
    url: str = field(repr=False)
    # Where it was written, for errors.
    origin: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Route:
    """Every condition that is set must hold, each by any of its values."""

    targets: Sequence[str]
    severities: Sequence[str] = ("page", "ticket")
    types: Sequence[str] = ()
    owners: Sequence[str] = ()
    pipelines: Sequence[str] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    stop: bool = False

    def matches(self, alert: Alert) -> bool:
        return (
            alert.severity in self.severities
            and (not self.types or alert.type in self.types)
            and (not self.owners or alert.owner in self.owners)
            and (not self.pipelines or any(_covers(each, alert.pipeline) for each in self.pipelines))
            and all(alert.labels.get(name) in values for name, values in self.labels.items())
        )


@dataclass(frozen=True)
class Routing:
    targets: Sequence[Target]
    routes: Sequence[Route]

    def targets_of(self, alert: Alert) -> list[str]:
        names: list[str] = []
        for route in self.routes:
            if route.matches(alert):
                names += route.targets
                if route.stop:
                    break
        return list(dict.fromkeys(names))

    def with_shortcuts(self, urls: Mapping[Kind, Sequence[str]]) -> "Routing":
        """Add receivers from the command line, which get every page and ticket whatever the routes say."""
        added = [
            Target(target_name(f"--{kind}", number), kind, url, f"--{kind}")
            for kind, each in urls.items()
            for number, url in enumerate(each, 1)
        ]
        return Routing([*self.targets, *added], [Route([target.name for target in added]), *self.routes])


def target_name(receiver: str, number: int) -> str:
    return receiver if number == 1 else f"{receiver}#{number}"


def _covers(pattern: str, pipeline: str) -> bool:
    return pattern == pipeline or fnmatchcase(pipeline, pattern)
