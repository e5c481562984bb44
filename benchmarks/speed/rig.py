"""Loads topics, runs consumers and reads their output. Each run is made once."""

import gc
import itertools
import json
import math
import os
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import orjson
from confluent_kafka import Consumer, Message, TopicPartition
from confluent_kafka.admin import NewTopic
from sklearn.metrics import f1_score

from siruos_producers import open_source
from siruos_producers.replay import PRODUCER_DEFAULTS, PRODUCER_REQUIRED
from siruos_schemas.clients import Cluster
from siruos_worker.kafka.transactions import send

SIRUOS = [sys.executable, "-m", "siruos_cli"]
PATIENCE_SECONDS = 600


class Topic(NamedTuple):
    name: str
    rows: int
    messages: int
    """The events and the late labels."""
    labels: str | None = None
    """The label topic."""
    seconds: float = 0
    """How long `siruos replay` took to fill it."""
    sending_seconds: float = 0
    """The part of that after its start-up and its first pass over a file."""


class Run(NamedTuple):
    """What one of `loops` has cost. Microseconds are of CPU, for each event."""

    name: str
    """The name that it published under."""
    cpu_us: float
    parts_us: Counter[str]
    events_per_second: float
    peak_mb: float


class Rig:
    def __init__(self, broker: str) -> None:
        self._broker = broker
        self._cluster = Cluster({"bootstrap.servers": broker})
        self._admin = self._cluster.connect()
        self._prefix = f"speed-{uuid.uuid4().hex[:8]}"
        self._names = (f"{self._prefix}-{number}" for number in itertools.count())
        self._topics: dict[tuple, Topic] = {}
        self._runs: dict[tuple, Run] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ours = [t for t in self._admin.list_topics(timeout=60).topics if t.startswith(self._prefix)]
        for deletion in self._admin.delete_topics(ours).values():
            deletion.result()

    def load(self, source: str, rows: int, partitions: int = 1, *options: str) -> Topic:
        if (key := (source, rows, partitions, options)) not in self._topics:
            name = self._create(partitions)
            command = [*self._replay(source, name, rows), *options, "--json"]
            started = time.perf_counter()
            report = json.loads(subprocess.check_output(command))
            seconds = time.perf_counter() - started
            with self._reader(name) as reader:
                places = (TopicPartition(name, number) for number in range(partitions))
                messages = sum(reader.get_watermark_offsets(place)[1] for place in places)
            self._topics[key] = Topic(name, rows, messages, None, seconds, report["seconds"])
        return self._topics[key]

    def send(self, messages: Iterable[dict]) -> Topic:
        """Fill two topics, by id. A message that has a label goes to the label topic."""
        topics, counts = (self._create(1), self._create(1)), [0, 0]
        producer = self._cluster.producer(PRODUCER_REQUIRED, PRODUCER_DEFAULTS)
        for message in messages:
            counts[side := "label" in message] += 1
            send(producer, topics[side], orjson.dumps(message), message["id"])
        producer.flush()
        return Topic(topics[0], counts[0], sum(counts), topics[1])

    def run(self, loop: str, topic: Topic, turn: int = 0, **settings: object) -> Run:
        if (key := (loop, topic, turn, json.dumps(settings))) not in self._runs:
            name, topics = self._application(), list(filter(None, [topic.name, topic.labels]))
            settings |= {"broker": self._broker, "topics": topics, "name": name}
            arguments = loop, json.dumps(settings | {"rows": topic.messages})
            command = [sys.executable, "-m", "benchmarks.speed.loops", *arguments]
            found = json.loads(subprocess.check_output(command, timeout=PATIENCE_SECONDS))
            parts = found.get("parts", {})
            self._runs[key] = Run(
                name,
                1e6 * found["cpu_seconds"] / topic.rows,
                Counter({part: 1e6 * seconds / topic.rows for part, seconds in parts.items()}),
                topic.rows / found.get("wall_seconds", math.inf),
                found["peak_mb"],
            )
        return self._runs[key]

    def worker(
        self, topic: Topic, threads: int = 1, *learners: str, turn: int = 0, **options: object
    ) -> Run:
        return self.run("worker", topic, turn, threads=threads, learners=learners, options=options)

    def macro_f1(self, name: str, source: str, rows: int) -> float:
        labels = open_source(source, limit=rows).table().columns[-1].to_pylist()
        with self._reader(f"{name}.predictions") as reader:
            messages = itertools.chain.from_iterable(_batches(reader, rows))
            predictions = [json.loads(message.value())["prediction"] for message in messages]
        classes = sorted({str(label) for label in labels})
        truth, said = list(map(str, labels)), list(map(str, predictions))
        return f1_score(truth, said, labels=classes, average="macro")

    def latencies(self, source: str, rows: int, rate: float, learner: str = "") -> np.ndarray:
        """Milliseconds for each event. The worker is up, and has scored one event, beforehand."""
        topic = self._application()
        self._create(1, topic)
        gc.freeze()  # A full collection here would stop the clock's reader for 50 ms.
        variables = {"SIRUOS_LEARNER": learner} if learner else None
        with self._command(topic, topic, variables), self._reader(f"{topic}.predictions") as reader:
            subprocess.run(self._replay(source, topic, 1), check=True, capture_output=True)
            next(_batches(reader, 1))
            command = [*self._replay(source, topic, rows), "--rate", str(rate)]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
                receipts = [(time.time(), len(batch)) for batch in _batches(reader, rows)]
        with self._reader(topic) as reader:
            sent = [m.timestamp()[1] for batch in _batches(reader, rows + 1) for m in batch]
        # With one partition and one learner, the nth prediction is that of the nth event.
        return 1000 * np.repeat(*zip(*receipts, strict=True)) - np.array(sent[1:])

    def first_prediction(self, topic: Topic, variables: dict[str, str]) -> float:
        name = self._application()
        with self._reader(f"{name}.predictions") as reader:
            started = time.perf_counter()
            with self._command(topic.name, name, variables):
                next(_batches(reader, 1))
                return time.perf_counter() - started

    def _create(self, partitions: int, name: str | None = None) -> str:
        name = name or next(self._names)
        self._admin.create_topics([NewTopic(name, partitions)])[name].result()
        return name

    def _application(self) -> str:
        name = next(self._names)
        self._create(1, f"{name}.predictions")
        return name

    def _replay(self, source: str, topic: str, rows: int) -> list[str]:
        options = ["--topic", topic, "--limit", str(rows), "-b", self._broker]
        return [*SIRUOS, "replay", source, *options]

    @contextmanager
    def _command(self, topic: str, name: str, variables: dict | None = None) -> Iterator[None]:
        options = ["--topic", topic, "--name", name, "-b", self._broker, "--log-level", "error"]
        environment = os.environ | (variables or {})
        with subprocess.Popen([*SIRUOS, "worker", *options], env=environment) as worker:
            try:
                yield
            finally:
                worker.terminate()

    def _reader(self, topic: str) -> Consumer:
        settings = {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        reader = self._cluster.consumer({"group.id": self._prefix, **settings})
        reader.assign([TopicPartition(topic, 0, 0)])
        return reader


def _batches(reader: Consumer, rows: int) -> Iterator[list[Message]]:
    """The next `rows` messages, each batch as soon as it is there."""
    while rows > 0:
        first = reader.poll(PATIENCE_SECONDS)
        if first is None or first.error():
            raise RuntimeError(f"{rows:,} messages did not come: {first and first.error()}")
        batch = [first, *reader.consume(min(rows - 1, 10_000), 0)]
        rows -= len(batch)
        yield batch
