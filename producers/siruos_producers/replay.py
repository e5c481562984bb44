"""Sends a source's rows to Kafka as JSON events."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, repeat
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient

from siruos.errors import SiruosError
from siruos.labels.schedule import Delay, Due, Schedule, find_time_field, read_labels
from siruos.reading.values import id_key
from siruos.support.settings import suggest
from siruos_producers.events import encode_events, encode_labels
from siruos_producers.source import Source
from siruos_producers.topics import length, require_lengths
from siruos_schemas.topics import TIME_FIELD_HEADER

PRODUCER_REQUIRED = {"enable.idempotence": True, "delivery.report.only.error": True}
"""Retries must neither repeat nor reorder events."""
PRODUCER_DEFAULTS = {"linger.ms": 5, "compression.type": "lz4", "message.timeout.ms": 30_000}

_WITH_HEADER = 2_000
"""So many messages name the time field, which is enough for every partition to start with one."""
_LEAST_AGE, _LONGEST_HEAD_START = 60_000, 3_600_000
"""In milliseconds. A worker keeps old messages in order, even while they are being written."""
_STAMPS_AT_A_TIME = 256
_SLICES_PER_SECOND = 200

_Outgoing = tuple[str, int, bytes]
"""A topic, an event's id and a message."""


def replay(
    source: Source,
    producer: Producer,
    topic: str,
    *,
    rate: float | None = None,
    label_delay: Delay = 0,
    label_topic: str | None = None,
    key: str | None = None,
    time_field: str | None = None,
    label_time_field: str | None = None,
    default_label: str | None = None,
    step: int = 4096,
    pace: Callable[[int], None] | None = None,
    admin: AdminClient | None = None,
) -> int:
    """Send every row, wait until the broker has them all, and return how many there were.

    An event's id is its row's number from 0, and is its key unless `key` names a column. With a
    delay, a label time or a label topic, each label but the default is a message of its own, with
    its event's key, in the order that `evaluate` gives. `rate` is in events a second. `pace` is
    called with the number of events sent so far, after at most `step` more of them; it may block
    to hold the replay back. With `admin`, it checks that the topics grow by what is sent.
    """
    batches, schedule, labels_to = iter(source), None, label_topic or topic
    first = next(batches)
    time_field = find_time_field(first, time_field, (source.target, label_time_field))
    if label_delay or label_topic or label_time_field:
        schedule = Schedule(label_delay, time_field, label_time_field)
    stamps = _stamps(source.rows) if schedule and not rate else repeat(0)
    keys: list[Any] = []
    sender = _Sender(producer, time_field, stamps, keys.__getitem__ if key else str)
    step = min(step, max(1, int(rate / _SLICES_PER_SECOND))) if rate else step
    sent, started = 0, 0.0
    expected = Counter({} if admin is None else {n: length(admin, n) for n in {topic, labels_to}})

    def labels(due: Due) -> list[_Outgoing]:
        expected[labels_to] += len(due.rows)
        return list(zip(repeat(labels_to), due.rows.tolist(), due.items))

    for batch in chain([first], batches):
        begun, due = sent, None
        if key:
            keys += _keys(batch, key)
        if schedule:
            given = read_labels(batch.columns[-1], default_label)[1]
            due = schedule.add(batch, encode_labels(batch.columns[-1], given, sent), given)
        batch = batch.drop_columns(list(filter(None, [label_time_field])))
        for ids, events in encode_events(batch, sent, with_labels=schedule is None):
            started = started or time.monotonic()
            for start in range(0, len(ids), step):
                if rate:
                    time.sleep(max(0, started + sent / rate - time.monotonic()))
                part = slice(start, start + step)
                messages: Iterable[_Outgoing] = zip(repeat(topic), ids[part], events[part])
                if due is not None:
                    among = due.among(sent - begun, ids[part].stop - begun, len(batch))
                    messages = _interleave(list(messages), labels(among), among.after)
                sender.send(messages)
                sent = ids[part].stop
                if pace:
                    pace(sent)
    if schedule:
        sender.send(labels(schedule.rest()))
    sender.finish()
    expected[topic] += sent
    if admin is not None:
        require_lengths(admin, expected)
    return sent


def _interleave(
    events: list[_Outgoing], labels: list[_Outgoing], after: Any
) -> Iterator[_Outgoing]:
    order = np.insert(np.arange(len(events)), after, len(events) + np.arange(len(labels)))
    return map((events + labels).__getitem__, order.tolist())


def _keys(batch: Any, name: str) -> list[bytes | None]:
    """A column's values as Kafka keys."""
    if name not in (names := batch.schema.names):
        raise SiruosError(f"There is no column {name!r} for --key. {suggest(name, names[:50])}")
    coded = batch.column(name).dictionary_encode(null_encoding="encode")
    texts = [id_key(value) for value in coded.dictionary.to_pylist()]
    keys = np.array([text.encode() if text else None for text in texts], object)
    return list(keys[coded.indices.to_numpy()])


def _stamps(rows: int | None) -> Iterator[int]:
    """Record timestamps that give the messages' order over all partitions of both topics.

    They begin in the past, and rise by one for each message, or more slowly if that takes too long.
    """
    messages = 2 * rows if rows else _LONGEST_HEAD_START
    head_start = min(messages, _LONGEST_HEAD_START)
    first = _now() - _LEAST_AGE - head_start
    for start in count(0, _STAMPS_AT_A_TIME):
        numbers = np.arange(start, start + _STAMPS_AT_A_TIME)
        stamps = first + numbers * head_start // messages
        yield from np.minimum(stamps, _now() - _LEAST_AGE).tolist()


class _Sender:
    """A producer that waits when its queue is full, and fails when a message is lost."""

    def __init__(
        self,
        producer: Producer,
        time_field: str | None,
        stamps: Iterator[int],
        key_of: Callable[[int], Any],
    ) -> None:
        """Each message takes the next of `stamps` as its timestamp. 0 stands for the present."""
        self._producer, self._stamps, self._key_of = producer, stamps, key_of
        self._failure: str | None = None
        self._headers: Any = [(TIME_FIELD_HEADER, (time_field or "").encode())]

    def send(self, messages: Iterable[_Outgoing]) -> None:
        produce: Any = self._producer.produce
        report, key_of = self._report, self._key_of
        for (topic, number, value), stamp in zip(messages, self._stamps, strict=False):
            headers = self._headers if number < _WITH_HEADER else None
            while True:
                try:
                    produce(topic, value, key_of(number), -1, report, None, stamp, headers)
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


def _now() -> int:
    return time.time_ns() // 1_000_000
