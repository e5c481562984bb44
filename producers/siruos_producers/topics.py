"""Make a replay's topics, and count what they hold.

A producer's first batch to a partition is lost without an error if a leader that is not ready
refuses it, and then takes the second (KAFKA-14312). So replay waits for the leaders, and counts.
"""

import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from siruos.errors import SiruosError

_ADMIN_SECONDS, _READY_SECONDS = 10, 30
_LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]


def ensure_topic(admin: AdminClient, topic: str, partitions: int | None) -> None:
    """Create the topic if it is missing, and wait until it is served. It is never changed."""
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
    length(admin, topic)


def length(admin: AdminClient, topic: str) -> int:
    """The sum of a topic's end offsets, once each partition's leader answers."""
    deadline, cause = time.monotonic() + _READY_SECONDS, "it is not listed"
    while time.monotonic() < deadline:
        try:
            found = admin.list_topics(timeout=_ADMIN_SECONDS).topics.get(topic)
            if found and found.partitions:
                asked = {TopicPartition(topic, number): _LATEST for number in found.partitions}
                answers = admin.list_offsets(asked, request_timeout=_ADMIN_SECONDS)
                return sum(answer.result().offset for answer in answers.values())
        except KafkaException as error:
            cause = error.args[0].str()
        time.sleep(0.05)
    raise SiruosError(f"The topic {topic!r} is not ready after {_READY_SECONDS} seconds: {cause}")


def require_lengths(admin: AdminClient, expected: Mapping[str, int]) -> None:
    """Raise if a topic is shorter than the messages that Kafka confirmed should have made it."""
    for topic, end in expected.items():
        if (lost := end - length(admin, topic)) > 0:
            raise SiruosError(
                f"Kafka confirmed {lost} messages that {topic!r} does not hold, as it can when a "
                "partition's leader changes. Replay again, into a new topic."
            )
