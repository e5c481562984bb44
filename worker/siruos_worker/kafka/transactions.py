"""Publish outputs and checkpoints together, or not at all."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka import TopicPartition as Position

from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.errors import REQUEST_SECONDS, in_background, outcome, raise_if_lasting
from siruos_worker.kafka.outputs import BY_KEY, Parcel
from siruos_worker.state.checkpoints import Checkpoint

_REQUIRED = {
    "enable.idempotence": True,
    "acks": "all",
    # Otherwise librdkafka hangs in send_offsets_to_transaction after a lone broker restarts.
    "metadata.recovery.strategy": "none",
}
_DEFAULTS = {
    "transaction.timeout.ms": 10_000,
    "compression.type": "lz4",
    "message.max.bytes": 32 << 20,  # The metrics of many classes are large until compressed.
    "queue.buffering.max.kbytes": 64 << 10,
    "linger.ms": 20,  # A commit sends what lingers at once.
    "retry.backoff.ms": 10,
    "reconnect.backoff.max.ms": 1000,
    "log_level": 2,  # The loop reports failures. librdkafka would call each rebalance an error.
}
_REFUSED_COMPRESSION = {
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT,
}
"""Event Hubs takes no lz4."""
_ABORT_SECONDS = 2


def send(producer: Any, *message: Any, **options: Any) -> None:
    """Produce a message, and wait for room if the producer's queue is full."""
    while True:
        try:
            producer.produce(*message, **options)
        except BufferError:
            producer.flush(0.01)
        else:
            return


def offset_of(message: Any) -> int:
    """Where a delivered message was written. Raises if the broker did not say.

    A broker takes any sequence number from a producer that is new to a partition (KAFKA-14312).
    If it refuses the first batch and takes the second, librdkafka reports both as delivered.
    """
    if (offset := message.offset()) is None:
        cause = f"a message to {message.topic()} got no offset, so it may not have been written"
        raise KafkaException(KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, cause))
    return int(offset)


def _check_delivery(error: KafkaError | None, message: Any) -> None:
    if error is None:  # Any other failure fails the commit by itself.
        offset_of(message)


class Transactions:
    """One transactional producer, with an id that no other process has."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self.id = f"{config.topics.group}.{uuid.uuid4().hex}"
        self._producer: Any = None
        self._defaults = _DEFAULTS

    def connect(self) -> None:
        """Make the producer if there is none. That ends any transaction of the one before."""
        if self._producer is None:
            required = {"transactional.id": self.id, **_REQUIRED}
            producer = self._config.cluster.producer(required, self._defaults)
            try:
                producer.init_transactions(2 * REQUEST_SECONDS)
            except KafkaException as failure:
                raise_if_lasting(failure.args[0], f"use the transactional id {self.id}")
                raise
            self._producer = producer

    def commit(
        self, parcels: Iterable[Parcel], checkpoints: Sequence[Checkpoint], membership: object
    ) -> None:
        """After a KafkaException the transaction has probably, not surely, been aborted."""
        self.connect()
        producer, topic = self._producer, self._config.topics.checkpoints
        encoded = [(checkpoint, msgspec.json.encode(checkpoint)) for checkpoint in checkpoints]
        offsets = [Position(*c.place, c.offset, text.decode()) for c, text in encoded]
        try:
            # All output is encoded already, so the transaction is open for milliseconds however
            # slow the models are.
            producer.begin_transaction()
            for parcel in parcels:
                _produce(producer, parcel)
            # The lasting copy is in the same transaction, so it never disagrees with the offsets.
            for checkpoint, text in encoded:
                send(producer, topic, text, checkpoint.key, 0, _check_delivery)
            # This is the fence: the coordinator refuses a membership from before a rebalance.
            # Once it has accepted, the next owner cannot read the offsets until we finish.
            # The call can outlast any timeout. The next producer then fences this one.
            fence = partial(
                producer.send_offsets_to_transaction, offsets, membership, REQUEST_SECONDS
            )
            answer, _ = in_background(fence, "siruos-offsets")
            outcome(answer)
            # Deliveries must be checked while the transaction can still be aborted.
            if producer.flush(REQUEST_SECONDS):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "output is not delivered"))
            # A commit that times out may still succeed. The caller finds out from the offsets,
            # once `connect` has made Kafka settle it one way or the other.
            producer.commit_transaction(REQUEST_SECONDS)
        except KafkaException as failure:
            self._abort(failure.args[0])
            if failure.args[0].code() in _REFUSED_COMPRESSION:
                self._defaults, self._producer = _DEFAULTS | {"compression.type": "none"}, None
            raise_if_lasting(failure.args[0], f"publish to {self._config.topics.name}.*")
            raise

    def _abort(self, error: KafkaError) -> None:
        """Replace a producer that cannot abort: it is fenced, cut off, or in mid-commit."""
        producer, self._producer = self._producer, None
        if error.txn_requires_abort():
            with suppress(KafkaException):
                producer.abort_transaction(_ABORT_SECONDS)
                self._producer = producer


def _produce(producer: Any, parcel: Parcel) -> None:
    topic, produce = parcel.topic, producer.produce
    columns = parcel.values, parcel.keys, parcel.partitions, _checks(parcel.partitions)
    messages = zip(*columns, strict=True)
    if parcel.headers is not None:
        for (value, key, partition, check), headers in zip(messages, parcel.headers, strict=True):
            try:
                produce(topic, value, key, partition, check, None, 0, headers)
            except BufferError:
                send(producer, topic, value, key, partition, check, headers=headers)
        return
    for value, key, partition, check in messages:
        try:
            produce(topic, value, key, partition, check)
        except BufferError:
            send(producer, topic, value, key, partition, check)


def _checks(partitions: Sequence[int]) -> list[Any]:
    """A callback for each message that may be the first to its partition."""
    distinct = set(partitions)
    checks: list[Any] = [_check_delivery if BY_KEY in distinct else None] * len(partitions)
    for partition in distinct:
        checks[partitions.index(partition)] = _check_delivery
    return checks
