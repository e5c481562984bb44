"""Run one unbroken worker on an application's log, and compare all that the two published."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest.mock import patch

import orjson

from siruos_worker.kafka.records import Records
from siruos_worker.kafka.transactions import send
from siruos_worker.partition import Partition
from siruos_worker.state.application import Application
from siruos_worker.worker import Worker

if TYPE_CHECKING:
    from tests.worker.harness import Kafka

IDENTITIES = {
    "predictions": ("partition", "offset", "learner"),
    "metrics": ("partition", "window", "learner"),
    "traffic": ("partition", "window"),
    "dead-letters": ("partition", "offset", "reason"),
}


class Differences(NamedTuple):
    expected: int
    lost: int
    repeated: int
    different: int

    @property
    def faults(self) -> int:
        return self.lost + self.repeated + self.different


def against_unbroken(kafka: "Kafka", name: str, labels: bool, options: dict) -> Differences:
    reference, offsets = f"{name}-unbroken", None
    if labels or options.get("models"):
        offsets = _copy_merged(kafka, name, reference)
        label_topic = f"{reference}-labels" if labels else None
        worker = Worker(kafka.config(reference, label_topic=label_topic, **options))
    else:
        worker = Worker(kafka.config(name, name=reference, **options))
    _run_with_changes(worker, Application(kafka.cluster, name), offsets)
    found = [
        _compare(*(_digests(kafka, f"{one}.{suffix}", fields) for one in (name, reference)))
        for suffix, fields in IDENTITIES.items()
    ]
    if offsets:
        # The copy holds the rows that the application shared, and then the reference's own.
        given, both = (Counter(_shared(kafka, one)) for one in (name, reference))
        found.append(_compare(given.elements(), (both - given).elements()))
    return Differences(*map(sum, zip(*found, strict=True)))


def _copy_merged(kafka: "Kafka", name: str, reference: str) -> list[list[int]]:
    """Give another application the same merged log. Gives each partition's original offsets."""
    offsets: list[list[int]] = [[] for _ in range(kafka.partitions(f"{name}.merged"))]
    kafka.create(reference)
    kafka.create(f"{reference}-labels")
    kafka.create(f"{reference}.merged", len(offsets))
    for message in kafka.messages(f"{name}.merged"):
        content = message.value(), message.key(), message.partition()
        send(kafka.producer, f"{reference}.merged", *content, headers=message.headers())
        offsets[message.partition()].append(message.offset())
    kafka.producer.flush()
    return offsets


def _run_with_changes(
    worker: Worker, application: Application, offsets: list[list[int]] | None
) -> None:
    """Apply each change at the offset that the application says it did."""
    changes, process = application.changes(), Partition.process
    due = {
        model: deque(
            (bisect_left(offsets[model], each.offset) if offsets else each.offset, each.number)
            for each in history.applied
        )
        for model, history in application.histories().items()
    }

    def process_with_changes(partition: Partition, messages: list[Any], end: int) -> None:
        queue = due.get(partition.place.partition)
        while queue and queue[0][0] <= end:
            offset, number = queue.popleft()
            cut = sum(message.offset() < offset for message in messages)
            process(partition, messages[:cut], offset)
            messages = messages[cut:]
            worker._loop._snapshotter.change(partition, number, changes[number])
        process(partition, messages, end)

    with patch.object(Partition, "process", process_with_changes):
        worker.run()


def _compare(actual: Iterable[tuple[int, int]], wanted: Iterable[tuple[int, int]]) -> Differences:
    """Each message is the hash of what identifies it, and that of its content."""
    balance = Counter(wanted)
    expected = balance.total()
    balance.subtract(actual)
    lost, extra = (Counter(key for key, _ in side.elements()) for side in (+balance, -balance))
    return Differences(
        expected, (lost - extra).total(), (extra - lost).total(), (lost & extra).total()
    )


def _digests(kafka: "Kafka", topic: str, fields: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    for message in kafka.messages(topic):
        content = orjson.loads(message.value())
        identity = repr([content[field] for field in fields])
        # A dead letter names its topic, which is another one behind a copy of a merged log.
        value = content["value"] if "topic" in content else message.value()
        yield hash(identity), hash((message.key(), value))


def _shared(kafka: "Kafka", name: str) -> Iterator[tuple[int, int]]:
    for message in kafka.messages(f"{name}.merged"):
        if b"siruos.shared" in (message.value() or b""):
            records = Records.merged([message])
            for row in compress(records.values, records.shared or ()):
                yield hash((message.partition(), row)), 0
