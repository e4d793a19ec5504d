"""Compares what the workers did with what they had to do."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec
import orjson

from chaos.workload import GARBAGE
from tracker.core.views import slis_of, status_of
from tracker.formats.native import decode_events
from tracker.replay.driver import replayed


@dataclass
class Findings:
    """Each entry describes one wrong outcome."""

    lost: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)
    false_pages: list[str] = field(default_factory=list)
    wrong_refusals: list[str] = field(default_factory=list)
    wrong_states: list[str] = field(default_factory=list)


def judge_alerts(expected, alerts, findings):
    """`alerts` are in the order of their partitions, and so of each pipeline."""
    by_episode, ids = defaultdict(list), set()
    for alert in alerts:
        if alert["id"] in ids:
            findings.repeated.append(f"{_key(alert)}: the record {alert['id']} again")
            continue
        ids.add(alert["id"])
        by_episode[alert["episode"]].append(alert)
        if alert["pipeline"].startswith("healthy") and alert["held_by"] is None:
            findings.false_pages.append(f"{_key(alert)}: {alert['summary']}")
    seen = set()
    for records in by_episode.values():
        key = _key(records[0])
        if key in seen:
            findings.repeated.append(f"{key}: a second episode")
        elif key in expected:
            _judge_episode(key, expected[key], records, findings)
        else:
            findings.invented.append(f"{key}: {records[0]['summary']}")
        seen.add(key)
    findings.lost += [
        f"{key}: never fired" for key, each in expected.items() if not (key in seen or each.optional)
    ]


def _key(alert):
    return alert["pipeline"], alert["type"], alert["details"].get("opened_ms", alert["at_ms"])


def _judge_episode(key, episode, records, findings):
    """Right are: told, or held and then told, either one with a resolution or not; or held and resolved."""
    steps = [
        "resolved" if each["state"] == "resolved" else "held" if each["held_by"] else "told"
        for each in records
    ]
    if len(set(steps)) < len(steps) or steps != sorted(steps, key=["held", "told", "resolved"].index):
        findings.repeated.append(f"{key}: {', '.join(steps)}")
    if steps[0] == "resolved":
        findings.lost.append(f"{key}: resolved, but never fired")
    if "resolved" in steps:
        if not episode.resolved:
            findings.invented.append(f"{key}: resolved, but it has not ended")
        if "told" in steps and records[-1]["held_by"]:
            findings.lost.append(f"{key}: told, but its resolution was held")
    elif episode.resolved:
        findings.lost.append(f"{key}: never resolved")
    elif "told" not in steps:
        findings.lost.append(f"{key}: still open, and nobody was told")
    if key[1] == "breach" and "told" in steps and not records[steps.index("told")]["page"]:
        findings.lost.append(f"{key}: told without a page")


def judge_refusals(records, refusals, findings):
    wanted = Counter((each.topic, each.partition, each.offset) for each in records if GARBAGE in each.value)
    actual = Counter((each["origin"], each.get("partition"), each.get("offset")) for each in refusals)
    for where in sorted(wanted.keys() | actual.keys()):
        if wanted[where] != actual[where]:
            findings.wrong_refusals.append(f"{where}: refused {actual[where]} times, not {wanted[where]}")


def judge_states(records, contracts, end_ms, served, findings):
    """`served` is the API's answer about each pipeline."""
    events, _ = decode_events(
        [each.value for each in records if GARBAGE not in each.value], contracts.zone_of
    )
    with replayed([events], contracts, until_ms=end_ms) as engine:
        clean = {
            name: msgspec.structs.asdict(status_of(each, end_ms)) | {"slis": slis_of(each, end_ms)}
            for name, each in engine.pipelines.items()
        }
    clean = orjson.loads(msgspec.json.encode(clean))
    for name in sorted(clean.keys() | served.keys()):
        wanted, actual = _comparable(clean.get(name)), _comparable(served.get(name))
        if wanted != actual:
            findings.wrong_states.append(f"{name}: {actual}, but a replay gives {wanted}")


def _comparable(state):
    """Without the ages, which depend on when they are asked for and on when each event arrived."""
    if state is None:
        return None
    kept = ("state", "in_breach", "watermark_ms", "silent_success_runs", "cause", "held_by")
    return {name: state[name] for name in kept} | {"runs": state["slis"]["availability"]}
