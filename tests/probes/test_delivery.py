import asyncio
import json

from tests.probes.rig import at, serving
from tracker.model.events import Landing, Observation
from tracker.probes.memory import Memory
from tracker.probes.metrics import Metrics
from tracker.probes.outbox import Outbox, to_tracker
from tracker.probes.secrets import Secrets
from tracker.web.client import TrackerApi

LANDING = Landing("orders", at("09:00"), at("10:00"))
RESTORE = Observation("orders", at("10:00"), check="restore")


async def deliver(outbox, *statuses):
    """The request bodies, as the tracker answers with each status in turn."""
    bodies = []

    def answer(_, body):
        bodies.append(json.loads(body))
        return statuses[len(bodies) - 1], "{}"

    with serving(answer) as url:
        delivery = asyncio.create_task(outbox.deliver_forever(to_tracker(TrackerApi(url)), Secrets({})))
        await asyncio.wait_for(outbox.emptied(), 20)
        delivery.cancel()
    return bodies


async def test_events_are_sent_again_after_an_outage_but_not_after_a_refusal():
    outbox = Outbox(Memory(), Metrics())
    outbox.add(LANDING)
    first, second = await deliver(outbox, 503, 422)
    assert (
        first
        == second
        == [{"pipeline": "orders", "partition_start_ms": at("09:00"), "landed_ms": at("10:00")}]
    )


async def test_a_full_buffer_drops_the_oldest_looks_and_keeps_landings():
    outbox = Outbox(Memory(), Metrics(), limit=2)
    for event in (LANDING, *(Observation("orders", at(f"10:0{minute}")) for minute in range(5))):
        outbox.add(event)
    (sent,) = await deliver(outbox, 200)
    assert [each.get("observed_ms") for each in sent] == [None, at("10:03"), at("10:04")]


async def test_unsent_landings_and_restore_results_outlive_a_restart():
    memory = Memory()
    outbox = Outbox(memory, Metrics())
    for event in (LANDING, RESTORE, Observation("orders", at("10:00"))):
        outbox.add(event)
    outbox.remember()
    (sent,) = await deliver(Outbox(memory, Metrics()), 200)
    assert [each.get("check") for each in sent] == [None, "restore"]
