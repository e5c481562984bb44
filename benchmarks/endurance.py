"""One worker through a long stream of payments.

    python -m benchmarks.endurance [--events N] [--learner SPEC]

Labels come seven days late, and new devices never stop coming, so the entity memory fills its
budget. The same process runs throughout. At each tenth, a silent replica restores the newest
snapshot and replays the log behind it, as a successor would. What no restore needs is deleted.

It needs Linux, and starts a broker of its own unless SIRUOS_TEST_BROKER names one.
"""

import argparse
import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from datetime import timedelta
from statistics import mean
from typing import NamedTuple

from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.scoring import print_row
from benchmarks.serve import SIRUOS, cpu_seconds
from benchmarks.speed.figures import Figure
from benchmarks.speed.loops import megabytes
from siruos import registry
from siruos_producers import open_source
from siruos_producers.replay import PRODUCER_DEFAULTS, PRODUCER_REQUIRED, replay
from siruos_producers.topics import ensure_topic
from siruos_schemas.clients import Cluster
from siruos_schemas.topics import Topics
from siruos_worker.observe import logs
from siruos_worker.serve.replica import Replica
from siruos_worker.state.checkpoints import Checkpoint, decode
from tests.brokers.apache import ApacheKafka

SOURCE = "payments:cards=10000,merchants=2000"
WORKER_OPTIONS = "--label-wait=14d", "--entity-mb=64", "--log-level=warning"
AHEAD = 500_000
"""The most events that are sent before the worker has caught up."""
MOST_GROWTH = 1.2


class Tenth(NamedTuple):
    memory_mb: float
    microseconds: float
    snapshot_mb: float
    loading_seconds: float
    restore_seconds: float


class TimedReplica(Replica):
    def _restore(self) -> None:
        started = time.perf_counter()
        super()._restore()
        self.loading_seconds = time.perf_counter() - started


class Trial:
    def __init__(self, cluster: Cluster, name: str, worker: subprocess.Popen, events: int) -> None:
        self._cluster, self._name, self._worker, self._events = cluster, name, worker, events
        self._admin = cluster.connect()
        self._observer = cluster.consumer(
            {"group.id": Topics(name).group, "enable.auto.commit": False}
        )
        self.producer = cluster.producer(PRODUCER_REQUIRED, PRODUCER_DEFAULTS)
        self.tenths: list[Tenth] = []
        self._caught_up = self._measured = 0
        self._cpu = 0.0
        self._memory: list[float] = []

    def pace(self, sent: int) -> None:
        due = sent >= (len(self.tenths) + 1) * self._events // 10
        if due or not self._caught_up or sent - self._caught_up >= AHEAD:
            checkpoint = self._catch_up()
            self._delete_behind(checkpoint)
            if not self._caught_up:  # Starting and compiling are no cost of the events.
                self._cpu, self._measured = cpu_seconds(self._worker.pid), sent
            elif due:
                self._measure(sent, checkpoint)
            self._caught_up = sent

    def _catch_up(self) -> Checkpoint:
        self.producer.flush()
        _, end = self._observer.get_watermark_offsets(place := TopicPartition(self._name, 0))
        while self._worker.poll() is None:
            self._memory.append(megabytes(self._worker.pid, "VmRSS"))
            if (committed := self._observer.committed([place])[0]).offset >= end:
                return decode(committed.metadata)
            time.sleep(0.2)
        raise RuntimeError(f"The worker has ended with status {self._worker.returncode}.")

    def _delete_behind(self, checkpoint: Checkpoint) -> None:
        topics = Topics(self._name)
        outputs = topics.predictions, topics.metrics, topics.traffic
        ends = [TopicPartition(topic, 0, OFFSET_END) for topic in outputs]
        ends.append(TopicPartition(self._name, 0, checkpoint.snapshots[-1].offset))
        for deletion in self._admin.delete_records(ends).values():
            deletion.result()

    def _measure(self, sent: int, checkpoint: Checkpoint) -> None:
        cost = 1e6 * (cpu_seconds(self._worker.pid) - self._cpu) / (sent - self._measured)
        started = time.perf_counter()
        with TimedReplica(self._cluster, self._name, (), None) as replica:
            seconds = replica.loading_seconds, time.perf_counter() - started
        size = checkpoint.snapshots[0].size / 2**20
        self.tenths.append(tenth := Tenth(mean(self._memory), cost, size, *seconds))
        memory = round(tenth.memory_mb), round(megabytes(self._worker.pid))
        print_row(f"{sent:,}", *memory, cost, size, *map("{:.2f}".format, seconds))
        self._cpu, self._measured, self._memory = cpu_seconds(self._worker.pid), sent, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--learner", default=registry.DEFAULT_LEARNER)
    given = parser.parse_args()
    events, name = given.events, f"endurance-{uuid.uuid4().hex[:8]}"
    if events < 100_000:
        parser.error("--events must be at least 100000.")
    logs.configure("error")
    with ExitStack() as stack:
        broker = os.environ.get("SIRUOS_TEST_BROKER")
        small_segments = {"log.segment.bytes": 64 << 20}
        broker = broker or stack.enter_context(ApacheKafka(small_segments, long_lived=True)).address
        cluster = Cluster({"bootstrap.servers": broker})
        ensure_topic(cluster.connect(), name, 1)
        command = [*SIRUOS, "worker", "--topic", name, "-b", broker, *WORKER_OPTIONS]
        command += ["--learner", given.learner]
        worker = stack.enter_context(subprocess.Popen(command))
        stack.callback(worker.terminate)
        trial = Trial(cluster, name, worker, events)
        print_row(
            "Events",
            "Mean MB",
            "Peak MB",
            "CPU, µs",
            "Snapshot, MB",
            "Loading, s",
            "With replay, s",
        )
        source = open_source(SOURCE, limit=events)
        replay(source, trial.producer, name, label_delay=timedelta(7), pace=trial.pace)
    print()
    print_row("The last three tenths against the three before", "Measured", "Target")
    for what, column in zip(
        ("Memory", "CPU for each event", "Snapshot size", "Loading it", "Restoring, with replay"),
        zip(*trial.tenths, strict=True),
        strict=True,
    ):
        growth = mean(column[-3:]) / mean(column[-6:-3])
        print_row(*Figure(what, growth, "times", most=MOST_GROWTH).cells())


if __name__ == "__main__":
    main()
