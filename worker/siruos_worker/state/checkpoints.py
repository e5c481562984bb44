"""Where an application has got to in each partition, and which snapshots it trusts.

A transaction writes each checkpoint twice: as the metadata of the group's offset, and to a
compacted topic, because Kafka deletes the offsets of a group that stays idle.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Literal

import msgspec
import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka import TopicPartition as Position

from siruos.errors import SiruosError
from siruos_schemas.topics import Topics
from siruos_worker.kafka.catalogue import Catalogue, Place
from siruos_worker.kafka.errors import REQUEST_SECONDS, raise_if_lasting, start_afresh
from siruos_worker.kafka.feed import Feed
from siruos_worker.kafka.ranges import read_range

log = structlog.get_logger()

VERSION = 2
_OPEN_SECONDS = 0.25

Role = Literal["model", "events", "labels"]
"""A partition feeds a model, or is one of the two sides of the merge."""


class Pointer(msgspec.Struct, frozen=True):
    """A snapshot of the state before input `offset`, held from offset `first` to `last`.

    It needs nothing before offset `waiting` in the topic of waiting events.
    """

    id: str
    offset: int
    first: int
    last: int
    size: int
    timestamp: float
    waiting: int = 0


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """All output for the input before `offset` is published. `snapshots` has the newest first."""

    siruos: int = VERSION
    role: Role
    topic: str
    topic_id: str
    partition: int
    partitions: int
    offset: int
    snapshots: tuple[Pointer, ...] = ()
    routing: Literal["id", "key"] = "id"
    """How the merge picks an event's model. By key, the models share labels and rare rows."""
    active: int | None = None
    """How many partitions of the merged topic get events, if it was resized."""
    changes: int = 0
    """The number of the last change that the model has applied."""
    writer: str = ""
    """The transactional id of the worker that committed this."""

    @property
    def place(self) -> Place:
        return Place(self.topic, self.partition)

    @property
    def models(self) -> int:
        return self.active or self.partitions

    @property
    def retired(self) -> bool:
        """Whether this model gets only labels, and passes on what the rare ones teach."""
        return self.partition >= self.models

    @property
    def peers(self) -> int:
        """How many other models get this one's rare rows, if the log is merged."""
        return self.models - (not self.retired) if self.routing == "key" else 0

    @property
    def key(self) -> bytes:
        return _key(self.role, self.partition)


def _key(role: Role, partition: int) -> bytes:
    return f"{role}/{partition}".encode()


class _Versioned(msgspec.Struct):
    siruos: int


def decode(text: str | bytes) -> Checkpoint | None:
    try:
        version = msgspec.json.decode(text, type=_Versioned).siruos
        if 1 <= version <= VERSION:
            return msgspec.json.decode(text, type=Checkpoint)
    except msgspec.DecodeError:
        return None
    raise SiruosError(
        f"The application's checkpoints have format {version}, and this siruos reads up to "
        f"{VERSION}. Run the version that wrote them."
    )


def read_lasting(catalogue: Catalogue, topics: Topics) -> dict[bytes, Checkpoint]:
    """The newest checkpoint under each key of the compacted topic."""
    messages = read_range(catalogue, Place(topics.checkpoints, 0))
    newest = {message.key(): message.value() for message in messages}
    return {key: found for key, value in newest.items() if value and (found := decode(value))}


def started_otherwise(name: str, sources: Collection[str]) -> SiruosError:
    return SiruosError(
        f"The application {name} was started with another --topic or --label-topic, or differs in "
        f"having --models: it reads {' and '.join(sorted(sources))}. Go back to those options. "
        + start_afresh(name)
    )


class Checkpoints:
    """Finds the checkpoints of partitions that this worker has been given."""

    def __init__(self, catalogue: Catalogue, topics: Topics, consumer: Consumer) -> None:
        self._catalogue, self._topics, self._consumer = catalogue, topics, consumer

    def committed(
        self, places: Collection[Place], seconds: float = REQUEST_SECONDS
    ) -> dict[Place, Checkpoint | int | None]:
        """What the group holds: a checkpoint, an offset that no worker wrote, or nothing.

        Waits for any open transaction on these offsets to end, such as that of a dead worker.
        """
        asked = [Position(*place) for place in places]
        found: dict[Place, Checkpoint | int | None] = {}
        try:
            positions = self._consumer.committed(asked, timeout=seconds)
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError._TIMED_OUT:
                raise
            cause = (
                "the group's coordinator is away, or an open transaction holds its offsets. "
                "To find a stranded one, run `kafka-transactions.sh --bootstrap-server "
                f"{self._catalogue.cluster.servers} find-hanging --topic __consumer_offsets "
                "--broker-id N --max-transaction-timeout 1` for each broker"
            )
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, cause)) from None
        for position in positions:
            if position.error:
                raise_if_lasting(position.error, f"read the offsets of {position.topic}")
                raise KafkaException(position.error)
            place = Place(position.topic, position.partition)
            checkpoint = decode(position.metadata or "")
            if checkpoint and checkpoint.offset == position.offset:
                found[place] = checkpoint
            else:
                found[place] = position.offset if position.offset >= 0 else None
        return found

    def find(self, roles: Mapping[Place, Role]) -> dict[Place, Checkpoint | None]:
        """Each partition's checkpoint, or None at a first start."""
        committed = self.committed(roles)
        lasting = {}
        if not all(isinstance(found, Checkpoint) for found in committed.values()):
            lasting = read_lasting(self._catalogue, self._topics)
        checkpoints = {}
        for place, role in roles.items():
            found, kept = committed[place], lasting.get(_key(role, place.partition))
            if isinstance(found, int):
                raise SiruosError(self._explain_foreign(place, found, kept))
            checkpoints[place] = checkpoint = found or kept
            if checkpoint and (checkpoint.role, checkpoint.topic) != (role, place.topic):
                raise started_otherwise(self._topics.name, [checkpoint.topic])
        return checkpoints

    def fence(self, places: Collection[Place], outputs: Collection[Place], own: str) -> None:
        """End a transaction that the last owner of these places died in. Kafka would take 20 s.

        A live owner has none open for long. If it is fenced all the same, it repeats one commit.
        """
        if not self._held_up(places, outputs):
            return
        cluster, settings = self._catalogue.cluster, {"isolation.level": "read_uncommitted"}
        with closing(Feed(cluster, self._topics.group, settings).consumer) as consumer:
            found = Checkpoints(self._catalogue, self._topics, consumer).committed(places).values()
        for writer in {each.writer for each in found if isinstance(each, Checkpoint)} - {"", own}:
            log.info("Ending the transaction of an earlier worker", id=writer)
            settings = {"transactional.id": writer}
            cluster.producer(settings, {"retry.backoff.ms": 10}).init_transactions(REQUEST_SECONDS)

    def _held_up(self, places: Collection[Place], outputs: Collection[Place]) -> bool:
        try:
            if before := self._catalogue.open_transactions(outputs):
                time.sleep(_OPEN_SECONDS)
                if before.items() & self._catalogue.open_transactions(outputs).items():
                    return True
            self.committed(places, 2 * _OPEN_SECONDS)
        except KafkaException:
            return True
        return False

    def outdated(self, believed: Mapping[Place, Checkpoint | None]) -> list[Place]:
        """The places for which the group holds something else."""
        actual = self.committed(believed) if believed else {}
        return [place for place in believed if actual[place] != believed[place]]

    def at_the_end(self, roles: Mapping[Place, Role]) -> bool:
        """Whether all that these partitions hold is committed."""
        return all(
            checkpoint and checkpoint.offset >= self._catalogue.offsets(place).stop
            for place, checkpoint in self.find(roles).items()
        )

    def _explain_foreign(self, place: Place, offset: int, kept: Checkpoint | None) -> str:
        group = self._topics.group
        if kept is None:
            return (
                f"The consumer group {group} has offset {offset} for {place}, which another "
                "program committed. Choose another --name, or delete that group if it is unused."
            )
        return (
            f"The offset of the group {group} for {place} was reset to {offset}, but the worker "
            f"had reached {kept.offset}, and going on would repeat or skip predictions. To resume "
            f"at {kept.offset}, delete the group (kafka-consumer-groups --delete --group {group}); "
            f"the models stay. {start_afresh(self._topics.name)}"
        )
