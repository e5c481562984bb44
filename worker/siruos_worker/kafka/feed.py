"""Read partitions in order, from offsets that the worker keeps for itself."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import structlog
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as Position

from siruos.errors import SiruosError
from siruos_schemas.clients import Cluster, Settings
from siruos_worker.kafka.bundles import count_bundled
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.errors import describe, raise_if_lasting

log = structlog.get_logger()

_REQUIRED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
}
_DEFAULTS = {
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
    "queued.max.messages.kbytes": 16_384,
    # librdkafka unpacks a whole fetch at once, and zstd can shrink events 5,000 times. A larger
    # batch still comes, alone. The second setting may not exceed the first, and limits nothing.
    "fetch.max.bytes": 64 << 10,
    "message.max.bytes": 64 << 10,
    "reconnect.backoff.max.ms": 1000,
    "topic.metadata.refresh.interval.ms": 30_000,
}
POLL_BYTES = 16 << 20
_AT_A_TIME = 128
"""The sizes of messages are only known once they are taken."""
_MARKER_GAP = 8
"""Up to this many missing offsets are taken for transaction markers."""


class Fetched(NamedTuple):
    """The next messages of a partition, and the offset that follows them."""

    place: Place
    messages: list[Any]
    end: int


class DisplacedError(Exception):
    """A partition no longer holds the offset that was to be read next."""


class Feed:
    """A consumer that gives out each message of a started partition once.

    The consumer's own position is never trusted across a rebalance or a pause, both of which
    discard fetched messages. The feed then seeks to the offset that it last gave out. Nor is a
    jump forwards trusted, until it comes again after a seek to where it began.
    """

    def __init__(
        self, cluster: Cluster, group: str, settings: Settings | None = None, bundled: bool = False
    ) -> None:
        """`settings` replace those that suit a model's input. The merged topic is `bundled`."""
        self.count: Callable[[list[Any]], int] = count_bundled if bundled else len
        """How many of the user's messages some that it gave out stand for."""
        self._density = 1.0
        """That count for each of the latest."""
        settings = settings or {}
        required = {key: settings.get(key, value) for key, value in _REQUIRED.items()}
        self.consumer = cluster.consumer({"group.id": group, **required}, {**_DEFAULTS, **settings})
        self.positions: dict[Place, int] = {}
        self._unsought: set[Place] = set()
        self._at_end: set[Place] = set()
        self._doubted: dict[Place, int] = {}
        self._due: dict[Place, float] = {}
        self._topics: set[str] = set()
        self._rebalanced = False
        self._at_a_time = 8

    def subscribe(
        self, topic: str, gained: Callable[[list[int]], None], lost: Callable[[list[int]], None]
    ) -> None:
        """Join the group. The callbacks run inside `poll`, and `gained` ends every rebalance."""

        def on_assign(_: object, positions: list[Position]) -> None:
            self._rebalanced = True
            self.assign([Place(topic, position.partition) for position in positions])
            gained([position.partition for position in positions])

        def on_revoke(_: object, positions: list[Position]) -> None:
            self._rebalanced = True
            lost([position.partition for position in positions])

        self.consumer.subscribe(
            [topic], on_assign=on_assign, on_revoke=on_revoke, on_lost=on_revoke
        )

    def assign(self, places: list[Place]) -> None:
        """Take partitions. They give nothing until they are started.

        librdkafka looks this offset up in the background. If a seek overtakes the answer, it asks
        again half a second later and moves there. From the end, that would skip messages.
        """
        self._topics.update(place.topic for place in places)
        self.consumer.incremental_assign([Position(*place, OFFSET_BEGINNING) for place in places])

    def start(self, place: Place, offset: int, delay: float = 0) -> None:
        """Give out a partition from this offset on, after so many seconds."""
        self.positions[place], self._due[place] = offset, time.monotonic() + delay
        self._doubted.pop(place, None)
        self._unsought.add(place)
        self._at_end.discard(place)

    def forget(self, place: Place) -> None:
        self.positions.pop(place, None)
        self._unsought.discard(place)

    def pause(self, place: Place) -> None:
        self.consumer.pause([Position(*place)])

    def resume(self, place: Place) -> None:
        self.consumer.resume([Position(*place)])
        self._unsought.add(place)

    def end(self, place: Place) -> int:
        """Where a partition ended at the last fetch. Negative before the first."""
        return self.consumer.get_watermark_offsets(Position(*place), cached=True)[1]

    def lag(self, place: Place, offset: int) -> int:
        """About how many messages lay past an offset at the last fetch. 1 before the first."""
        end = self.end(place)
        return round(max(end - offset, 0) * self._density) if end >= 0 else 1

    def caught_up(self, place: Place) -> bool:
        """Whether all that could be read at the last fetch has been given out."""
        return place in self._at_end or not self.lag(place, self.positions[place])

    def poll(self, count: int, timeout: float) -> list[Fetched]:
        """Wait for `count` messages, `POLL_BYTES` or the timeout. Gives one run a partition."""
        self._seek()
        messages = self._consume(count, timeout)
        if self._rebalanced:
            self._rebalanced = False
            self._unsought.update(self.positions)
            return []
        taken: dict[Place, list[Any]] = {}
        for stretch in _stretches(messages, len(self._topics) == 1):
            place, error = Place(stretch[0].topic(), stretch[0].partition()), stretch[0].error()
            started = place in self.positions and place not in self._unsought
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                self._handle(error, place, started)
            elif started:
                taken.setdefault(place, []).extend(self._advance(place, stretch, error is not None))
        return [Fetched(place, found, self.positions[place]) for place, found in taken.items()]

    def _consume(self, count: int, timeout: float) -> list[Any]:
        messages: list[Any] = []
        held, size, deadline = 0, 0, time.monotonic() + timeout
        while held < count and size < POLL_BYTES and not self._rebalanced:
            asked = min(math.ceil((count - held) / self._density), self._at_a_time)
            taken = self.consumer.consume(asked, max(deadline - time.monotonic(), 0))
            messages += taken
            size += (more := sum(map(len, taken)))
            if taken:
                held += self.count(taken)
                self._density = held / len(messages)
                self._at_a_time = min(POLL_BYTES * len(taken) // (4 * more + 1) + 1, _AT_A_TIME)
            if len(taken) < asked:
                break
        return messages

    def _advance(self, place: Place, stretch: list[Any], at_end: bool) -> list[Any]:
        position = self.positions[place]
        if stretch[0].offset() < position:
            stretch = [message for message in stretch if message.offset() >= position]
            if not stretch and not at_end:
                self._unsought.add(place)
        stretch = self._before_doubt(place, stretch)
        if stretch and at_end:
            # Transaction markers take up offsets, and only the end shows that they are passed.
            self.positions[place] = stretch[-1].offset()
        elif stretch:
            self.positions[place] = stretch[-1].offset() + 1
        if at_end and place not in self._unsought:
            self._at_end.add(place)
        else:
            self._at_end.discard(place)
        return [] if at_end else stretch

    def _before_doubt(self, place: Place, stretch: list[Any]) -> list[Any]:
        """The messages before the first jump that is not confirmed. The feed will seek there."""
        expected = self.positions[place]
        if stretch and stretch[-1].offset() - expected != len(stretch) - 1:
            for index, message in enumerate(stretch):
                offset = message.offset()
                jumped = not expected <= offset <= expected + _MARKER_GAP
                if jumped and (index or self._doubted.get(place) != expected):
                    self._doubted[place] = expected
                    self._unsought.add(place)
                    return stretch[:index]
                expected = offset + 1
        return stretch

    def _seek(self) -> None:
        for place in [each for each in self._unsought if self._due[each] <= time.monotonic()]:
            try:
                self.consumer.seek(Position(*place, self.positions[place]))
            except KafkaException as failure:
                log.debug("A partition cannot seek yet", error=describe(failure.args[0]))
            else:
                self._unsought.remove(place)

    def _handle(self, error: KafkaError, place: Place, started: bool) -> None:
        raise_if_lasting(error, f"read {place.topic or 'as a member of the consumer group'}")
        if error.code() == KafkaError._FATAL:
            raise SiruosError(f"The consumer cannot go on. Kafka answered {describe(error)}")
        if error.code() != KafkaError._AUTO_OFFSET_RESET:
            log.warning("Cannot read for now", error=describe(error))
        elif started:
            raise DisplacedError(f"{place} no longer has offset {self.positions[place]}")


def _stretches(messages: list[Any], one_topic: bool) -> Iterator[list[Any]]:
    """Consecutive messages of one partition. An error or an end of partition comes alone."""
    for topic in (
        [messages] if one_topic else (list(m) for _, m in groupby(messages, Message.topic))
    ):
        for _, stretch in groupby(topic, Message.partition):
            alike = list(stretch)
            if any(map(Message.error, alike)):
                yield from (list(part) for _, part in groupby(alike, lambda m: id(m.error())))
            else:
                yield alike
