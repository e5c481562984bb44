"""Runs the `siruos` command with Kafka clients that can bring a fault down on their process.

SABOTAGE=fencing or SABOTAGE=replay takes that safeguard out of the worker, to show that the fault
trial notices.
"""

import json
import os
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from siruos_schemas.clients import Cluster
from siruos_worker.kafka.transactions import Transactions
from siruos_worker.state.recovery import Recovery
from siruos_worker.state.snapshots import SnapshotStore
from tests.forks import command

COMMIT_STEPS = (
    "before-begin",
    "after-begin",
    "amid-output",
    "before-offsets",
    "after-offsets",
    "amid-commit",
    "after-commit",
)
SNAPSHOT_STEPS = ("before-upload", "amid-upload", "after-upload", "before-trim", "after-trim")
RESTORE_STEPS = ("before-download", "after-download")

armed: dict[str, signal.Signals] = {}


def reach(step: str, delay: float = 0) -> None:
    if fault := armed.pop(step, None):
        os.write(2, json.dumps({"event": "Fault", "step": step}).encode() + b"\n")
        if delay:
            threading.Timer(delay, os.kill, (os.getpid(), fault)).start()
        else:
            signal.raise_signal(fault)


def around(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
    def stepped(*arguments: Any, **options: Any) -> Any:
        reach(f"before-{name}")
        result = call(*arguments, **options)
        reach(f"after-{name}")
        return result

    return stepped


class FaultyProducer:
    def __init__(self, producer: Any, cluster: Cluster, required: dict[str, Any]) -> None:
        self._producer, self._cluster = producer, cluster
        self._id = required.get("transactional.id")
        self._midway = "amid-output" if self._id else "amid-upload" if required else "never"
        self._send_offsets = around("offsets", producer.send_offsets_to_transaction)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    def begin_transaction(self) -> None:
        self._producer.begin_transaction()
        reach("after-begin")

    def produce(self, *arguments: Any, **options: Any) -> None:
        self._producer.produce(*arguments, **options)
        if self._midway in armed:
            self._producer.flush(10)
            reach(self._midway)

    def send_offsets_to_transaction(self, offsets: Any, membership: Any, timeout: float) -> None:
        if os.environ.get("SABOTAGE") == "fencing":
            outsider = self._cluster.consumer({"group.id": self._id.rpartition(".")[0]})
            membership = outsider.consumer_group_metadata()
            outsider.close()
        if "before-offsets" in armed or "after-offsets" in armed:
            self._producer.flush(10)
        self._send_offsets(offsets, membership, timeout)

    def commit_transaction(self, timeout: float) -> None:
        reach("amid-commit", delay=0.001)
        self._producer.commit_transaction(timeout)
        reach("after-commit")


def listen(orders: Connection) -> None:
    with suppress(EOFError):
        while True:
            step, fault = orders.recv()
            armed[step] = fault
    # Whoever gave the orders has died, so nothing else would end this process.
    os._exit(1)


def launch(arguments: list[str], env: Mapping[str, str], log: Path, orders: Connection) -> None:
    """The body of a worker process."""
    real_producer, real_commit, real_open = Cluster.producer, Transactions.commit, Recovery.open

    def producer(cluster: Cluster, required: Any = None, defaults: Any = None) -> FaultyProducer:
        return FaultyProducer(real_producer(cluster, required, defaults), cluster, required or {})

    def commit(transactions: Transactions, parcels: list[Any], *rest: Any) -> None:
        if parcels:
            reach("before-begin")
        real_commit(transactions, parcels, *rest)

    def open_without_replay(*given: Any) -> Any:
        partition = real_open(*given)
        partition.position = partition.checkpoint().offset
        return partition

    Cluster.producer, Transactions.commit = producer, commit
    for method in ("upload", "trim", "download"):
        setattr(SnapshotStore, method, around(method, getattr(SnapshotStore, method)))
    if env.get("SABOTAGE") == "replay":
        Recovery.open = open_without_replay
    threading.Thread(target=listen, args=[orders], daemon=True).start()
    command(["worker", *arguments], env, log, log)
