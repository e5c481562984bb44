"""Fill topics, run workers in threads or processes, and read what they publish."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from siruos.options import Options
from siruos_producers.topics import ensure_topic
from siruos_schemas.clients import Cluster
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Catalogue, Place
from siruos_worker.kafka.ranges import read_range
from siruos_worker.kafka.transactions import send
from siruos_worker.state.application import Application
from siruos_worker.state.checkpoints import Checkpoint
from siruos_worker.worker import Worker
from tests.worker.unbroken import Differences, against_unbroken

ROOT = Path(__file__).parents[2]
LEARNER = "siruos:groups=2"
WINDOW = 100


def wait_for(condition: Callable[[], Any], what: str, seconds: float = 180) -> Any:
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(pause := min(1.5 * pause, 0.3))
    return result


def events(start: int, stop: int) -> Iterator[dict[str, Any]]:
    """Payments, of which about a tenth are fraud. The same range gives the same events."""
    draw = random.Random(start)
    for number in range(start, stop):
        amount, country = draw.uniform(0, 100), draw.choice(("de", "fr", "pl", "us"))
        fraud = (amount > 85 and country != "us") != (draw.random() < 0.02)
        yield {
            "id": number,
            "amount": round(amount, 2),
            "buyer": {"age": draw.randrange(18, 90), "country": country},
            "label": "fraud" if fraud else "ok",
        }


def card_events(start: int, stop: int) -> Iterator[dict[str, Any]]:
    """The same, by cards and at terminals that recur."""
    draw = random.Random(-start)
    for event in events(start, stop):
        yield event | {"card": f"c{draw.randrange(900)}", "terminal": f"t{draw.randrange(400)}"}


def split_label(event: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """An event without its label, and that label as a late one."""
    unlabelled = {key: value for key, value in event.items() if key != "label"}
    return unlabelled, {"id": event["id"], "label": event["label"]}


class Kafka:
    """A cluster, as a test uses it."""

    def __init__(self, cluster: Cluster) -> None:
        self.catalogue = Catalogue(cluster, "tests")
        self.cluster, self.admin = cluster, self.catalogue.admin
        self.producer = cluster.producer({"enable.idempotence": True})
        self._observers: dict[str, Any] = {}

    def create(
        self, topic: str, partitions: int = 1, replicas: int = -1, **settings: object
    ) -> None:
        config = {key.replace("_", "."): str(value) for key, value in settings.items()}
        self.admin.create_topics([NewTopic(topic, partitions, replicas, config=config)])[
            topic
        ].result()
        ensure_topic(self.admin, topic, None)

    def delete(self, *topics: str) -> None:
        for answer in self.admin.delete_topics(list(topics)).values():
            answer.result()
        wait_for(lambda: not any(map(self.partitions, topics)), "the deletion")

    def delete_all(self, prefix: str) -> None:
        self.delete(*(t for t in self.admin.list_topics(timeout=60).topics if t.startswith(prefix)))

    def partitions(self, topic: str) -> int:
        found = self.catalogue.survey([topic]).result()
        return found[topic].partitions if found else 0

    def offsets(self, topic: str, partition: int = 0) -> range:
        return self.catalogue.offsets(Place(topic, partition))

    def truncate(self, topic: str, offset: int = -1, partition: int = 0) -> None:
        self.catalogue.truncate(Place(topic, partition), offset)

    def fill(
        self,
        topic: str,
        messages: Iterable[Any],
        producer: Any = None,
        by: str = "id",
        **options: Any,
    ) -> None:
        """Objects are keyed by a field. Bytes and None go as they are."""
        producer = self.producer if producer is None else producer
        for message in messages:
            if isinstance(message, dict):
                key = str(message[by]) if by in message else None
                send(producer, topic, orjson.dumps(message), key, **options)
            else:
                send(producer, topic, message, **options)
        producer.flush()

    def messages(self, topic: str) -> Iterator[Any]:
        """What a read_committed consumer sees, one partition after another."""
        for partition in range(self.partitions(topic)):
            yield from read_range(self.catalogue, Place(topic, partition))

    def read(self, topic: str) -> list[Any]:
        return [orjson.loads(message.value()) for message in self.messages(topic)]

    def config(self, topic: str, **changes: Any) -> WorkerConfig:
        defaults = {
            "cluster": self.cluster,
            "learners": (LEARNER,),
            "options": Options(window=WINDOW),
            "until_idle": 0,
        }
        return WorkerConfig(topic=topic, **defaults | changes)

    def work(self, topic: str, **changes: Any) -> Worker:
        """Run a worker until it has caught up."""
        worker = Worker(self.config(topic, **changes))
        worker.run()
        return worker

    @contextmanager
    def running(self, topic: str, **changes: Any) -> Iterator[Worker]:
        worker = Worker(self.config(topic, **{"until_idle": None} | changes))
        with ThreadPoolExecutor(1) as executor:
            outcome = executor.submit(worker.run)
            try:
                yield worker
            finally:
                worker.stop()
                outcome.result()

    def committed(self, name: str, topic: str) -> list[int]:
        """The group's offset in each partition, not waiting for open transactions."""
        asked = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        # The admin client's call for this can crash librdkafka while the coordinator loads.
        if name not in self._observers:
            settings = {"group.id": f"siruos.{name}", "isolation.level": "read_uncommitted"}
            self._observers = {name: self.cluster.consumer(settings)}
        return [max(position.offset, 0) for position in self._observers[name].committed(asked, 10)]

    def checkpoints(self, name: str) -> list[Checkpoint]:
        return Application(self.cluster, name).checkpoints()

    def assert_as_unbroken(self, topic: str, **changes: Any) -> None:
        """The application named after the topic published what one unbroken worker does."""
        found = self.against_unbroken(topic, **changes)
        assert found.expected and not found.faults, found

    def against_unbroken(self, topic: str, merged: bool = False, **changes: Any) -> Differences:
        """With `merged`, the application has a label topic. With `models` alone, it has none."""
        return against_unbroken(self, topic, merged, changes)
