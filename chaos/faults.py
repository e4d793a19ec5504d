"""The faults. Each finds every worker watching, proves that it struck, and leaves every worker running."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from random import Random
from signal import SIGKILL, SIGSTOP
from typing import NamedTuple

from chaos import disks
from chaos.fleet import ChaosError, Fleet, wait_until
from chaos.kafka import CHANGELOG, LANDINGS, RUNS, Kafka
from chaos.launcher import CHECKPOINT_STEPS, RESTORING
from chaos.workload import Workload
from dev.broker import Broker

OUTAGE_SECONDS = 60
# librdkafka waits up to 10 s between attempts to reconnect, so producers are back later than the broker.
_PRODUCER_RETURNS_SECONDS = 8


@dataclass
class Stage:
    broker: Broker
    kafka: Kafka
    fleet: Fleet
    workload: Workload
    takeover_seconds: list[float] = field(default_factory=list)
    full_disk_by: str | None = None

    def another(self, worker, random):
        return random.choice([each for each in self.fleet.workers if each is not worker])


def kill_at_random(stage, worker, random):
    time.sleep(random.uniform(0, 0.5))
    worker.kill()
    worker.start()


def kill_at(step, stage, worker, random):
    worker.set_trap(SIGKILL, step)
    worker.await_exit(-SIGKILL)
    worker.start()


def kill_in_recovery(stage, worker, random):
    worker.kill()
    worker.set_trap(SIGKILL, RESTORING)
    worker.start()
    worker.await_exit(-SIGKILL)
    worker.start()


def wipe_folder(stage, worker, random):
    # Under the running worker at first.
    shutil.rmtree(worker.data_dir, ignore_errors=True)
    time.sleep(random.uniform(0, 0.5))
    worker.kill()
    shutil.rmtree(worker.data_dir, ignore_errors=True)
    worker.start()


def corrupt_folder(stage, worker, random):
    worker.kill()
    disks.damage(worker.data_dir, random)
    worker.start()


def freeze(stage, worker, random):
    """It wakes in the middle of a checkpoint for shards that others have been writing since."""
    worker.set_trap(SIGSTOP, random.choice(CHECKPOINT_STEPS))
    worker.await_trap()
    stage.fleet.await_watching(without=[worker])
    time.sleep(random.uniform(0.2, 1))
    worker.wake()


def promote_standby(stage, worker, random):
    worker.kill()
    killed = time.monotonic()
    stage.fleet.await_watching()
    stage.takeover_seconds.append(round(time.monotonic() - killed, 1))
    worker.start()


def leave_and_join(stage, worker, random):
    worker.terminate()
    stage.fleet.await_watching()
    worker.start()


def join_in_recovery(stage, worker, random):
    """One worker leaves, and is back while another is halted in restoring what it left."""
    heir = stage.another(worker, random)
    heir.set_trap(SIGSTOP, RESTORING)
    worker.terminate()
    heir.await_trap()
    worker.start()
    wait_until(lambda: worker.readiness()["reason"] == "joining the group", f"{worker.name} joins")
    time.sleep(random.uniform(0.2, 1))
    heir.wake()


def leave_in_recovery(stage, worker, random):
    leaver = stage.another(worker, random)
    worker.kill()
    worker.set_trap(SIGSTOP, RESTORING)
    worker.start()
    worker.await_trap()
    leaver.terminate()
    worker.wake()
    leaver.start()


def restart_broker(stage, worker, random):
    stage.broker.stop()
    stage.broker.start()


def cut_off_broker(stage, worker, random):
    """One worker dies in it, and another soon after. Neither may page anyone on its return."""
    stage.workload.cut_off = True
    stage.broker.stop()
    time.sleep(OUTAGE_SECONDS)
    for each in stage.fleet.workers:
        if each.readiness()["ready"] or each.get("/healthz")[0] != 200:
            raise ChaosError(f"without a broker, {each.name} must be healthy and not ready")
    worker.kill()
    stage.broker.start()
    worker.start()
    stage.fleet.await_watching()
    kill_at_random(stage, stage.another(worker, random), random)
    time.sleep(_PRODUCER_RETURNS_SECONDS)
    stage.workload.cut_off = False


def fill_disk(stage, worker, random):
    worker.kill()
    with disks.small_disk(worker.data_dir) as mounted:
        stage.full_disk_by = "tmpfs" if mounted else "RLIMIT_FSIZE"
        worker.start()
        stage.fleet.await_watching()
        with disks.kept_full(worker.data_dir) if mounted else disks.unable_to_write(worker.process):
            worker.await_exit(2)
    worker.start()


def compact_changelog(stage, worker, random):
    """The worker returns after the cleaner has removed the record at which its folder stands."""
    shard = random.choice(worker.readiness()["shards"])
    worker.terminate()
    last = stage.kafka.committed(CHANGELOG, shard)[-1]
    wait_until(lambda: last not in stage.kafka.committed(CHANGELOG, shard), "the changelog is compacted")
    if random.random() < 0.5:
        shutil.rmtree(worker.data_dir)
    worker.start()


def abort_upstream(stage, worker, random):
    stage.workload.abort_a_transaction(random.uniform(0.1, 1.5))


def add_partition(stage, worker, random):
    stage.kafka.add_partition(random.choice([RUNS, LANDINGS]))


class Kind(NamedTuple):
    strike: Callable
    # How often it is drawn once every kind has had its turn. The slow ones are rare.
    weight: float
    # It touches no other worker and needs none, so two such faults strike at once.
    overlaps: bool = False


KINDS = {
    "kill_at_random": Kind(kill_at_random, 20, True),
    **{f"kill_at_{step}": Kind(partial(kill_at, step), 8, True) for step in CHECKPOINT_STEPS},
    "kill_in_recovery": Kind(kill_in_recovery, 4, True),
    "wiped_folder": Kind(wipe_folder, 10, True),
    "corrupt_folder": Kind(corrupt_folder, 14, True),
    "aborted_transaction": Kind(abort_upstream, 14, True),
    "added_partition": Kind(add_partition, 4, True),
    "leave_and_join": Kind(leave_and_join, 6),
    "join_in_recovery": Kind(join_in_recovery, 4),
    "leave_in_recovery": Kind(leave_in_recovery, 4),
    "frozen_worker": Kind(freeze, 5),
    "standby_promotion": Kind(promote_standby, 3),
    "full_disk": Kind(fill_disk, 2),
    "compacted_changelog": Kind(compact_changelog, 2),
    "broker_restart": Kind(restart_broker, 2),
    "broker_outage": Kind(cut_off_broker, 0),
}


def plan(count, seed, names):
    """Rounds of one fault or two. Every kind has a turn, as far as the count allows."""
    random = Random(seed)
    chosen = random.sample(names, min(count, len(names)))
    chosen += random.choices(names, [KINDS[name].weight or 1e-9 for name in names], k=count - len(chosen))
    overlapping = [name for name in chosen if KINDS[name].overlaps]
    rounds = [overlapping[start : start + 2] for start in range(0, len(overlapping), 2)]
    rounds += [[name] for name in chosen if not KINDS[name].overlaps]
    random.shuffle(rounds)
    return rounds
