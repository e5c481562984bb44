"""Sends a source's rows to Kafka as JSON events."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from siruos.errors import SiruosError
from siruos_producers.events import encode
from siruos_producers.source import Source

PRODUCER_REQUIRED = {"enable.idempotence": True, "delivery.report.only.error": True}
"""Retries must neither repeat nor reorder events."""
PRODUCER_DEFAULTS = {"linger.ms": 5, "compression.type": "lz4", "message.timeout.ms": 30_000}

_SLICES_PER_SECOND = 200
_ADMIN_SECONDS = 10

_Outgoing = tuple[str, int, bytes]
"""A topic, an event's id and a message."""


def replay(
    source: Source,
    producer: Producer,
    topic: str,
    *,
    rate: float | None = None,
    label_delay: int = 0,
    label_topic: str | None = None,
    step: int = 4096,
    pace: Callable[[int], None] | None = None,
) -> int:
    """Send every row, wait until the broker has them all, and return how many there were.

    An event's id is its row's number from 0, and is also its key. With `label_delay` or
    `label_topic`, each label is a message of its own that follows the event `label_delay` rows
    later. `rate` is in events a second. `pace` is called with the number of events sent so far,
    after at most `step` more of them; it may block to hold the replay back.
    """
    sender = _Sender(producer)
    late = _LateLabels(label_topic or topic, label_delay) if label_delay or label_topic else None
    step = min(step, max(1, int(rate / _SLICES_PER_SECOND))) if rate else step
    sent, started = 0, 0.0
    for ids, events, labels in encode(source, labels_apart=late is not None):
        started = started or time.monotonic()
        for start in range(0, len(ids), step):
            if rate:
                time.sleep(max(0, started + sent / rate - time.monotonic()))
            part = slice(start, start + step)
            messages = zip(repeat(topic), ids[part], events[part])
            sender.send(late.among(messages, labels[part]) if late else messages)
            sent = ids[part].stop
            if pace:
                pace(sent)
    if late:
        sender.send(late.due(sent))
    sender.finish()
    return sent


def ensure_topic(admin: AdminClient, topic: str, partitions: int | None) -> None:
    """Create the topic if it is missing. One that exists is never changed."""
    found = admin.list_topics(timeout=_ADMIN_SECONDS).topics.get(topic)
    if found is None:
        try:
            request = NewTopic(topic, partitions or 1, replication_factor=-1)
            admin.create_topics([request], request_timeout=_ADMIN_SECONDS)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                cause = error.args[0].str()
                raise SiruosError(f"Cannot create the topic {topic!r}: {cause}") from error
    elif partitions not in (None, len(found.partitions)):
        raise SiruosError(
            f"The topic {topic!r} has {len(found.partitions)} partitions, not {partitions}. "
            "Leave out --partitions, or choose another topic."
        )


class _LateLabels:
    """Labels that are held back until their turn."""

    def __init__(self, topic: str, delay: int) -> None:
        self._topic = topic
        self._delay = delay
        self._waiting: deque[_Outgoing] = deque()

    def among(
        self, events: Iterable[_Outgoing], labels: Sequence[bytes | None]
    ) -> Iterator[_Outgoing]:
        """The events, each followed by the label that has become due."""
        for event, label in zip(events, labels, strict=True):
            yield event
            if label is not None:
                self._waiting.append((self._topic, event[1], label))
            yield from self.due(event[1] - self._delay)

    def due(self, last: int) -> Iterator[_Outgoing]:
        """The labels of the events up to the one with that id."""
        while self._waiting and self._waiting[0][1] <= last:
            yield self._waiting.popleft()


class _Sender:
    """A producer that waits when its queue is full, and fails when a message is lost."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._failure: str | None = None

    def send(self, messages: Iterable[_Outgoing]) -> None:
        produce, report = self._producer.produce, self._report
        for topic, number, value in messages:
            while True:
                try:
                    produce(topic, value, str(number), -1, report)
                    break
                except BufferError:
                    self._poll(0.05)
                except KafkaException as error:
                    self._poll(0)
                    cause = error.args[0].str()
                    raise SiruosError(f"Cannot send row {number} to {topic!r}: {cause}") from error
        self._poll(0)

    def finish(self) -> None:
        while self._producer.flush(0.5):
            self._poll(0)
        self._poll(0)

    def _report(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._failure:
            self._failure = f"Kafka did not take a message for {message.topic()!r}: {error.str()}"

    def _poll(self, seconds: float) -> None:
        self._producer.poll(seconds)
        if self._failure:
            raise SiruosError(f"{self._failure}. The topic may hold part of the replay.")
