"""The partitions that the group has given to this worker, from assignment to loss."""

import time
from collections.abc import Iterable

import structlog
from confluent_kafka import KafkaException

from siruos.errors import SiruosError
from siruos_worker.broker import Broker
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Place, Survey, places_of
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.feed import Feed
from siruos_worker.kafka.merge import Merge
from siruos_worker.kafka.outputs import Outputs
from siruos_worker.partition import Partition
from siruos_worker.state.checkpoints import Checkpoint, Role
from siruos_worker.state.models import Models
from siruos_worker.state.recovery import Recovery

log = structlog.get_logger()

SURVEY_SECONDS = 5


class Assignment:
    """Rebalance callbacks only take notes. The loop opens partitions later, one at a time.

    Closing a partition drops its models and its uncommitted output. Whoever opens it next
    computes both again from the checkpoint.
    """

    def __init__(
        self, config: WorkerConfig, broker: Broker, models: Models, decoder: Decoder, writer: str
    ) -> None:
        self._config, self._broker, self._decoder = config, broker, decoder
        self._catalogue, self._writer = broker.catalogue, writer
        self.feed = Feed(config.cluster, config.topics.group, bundled=config.merged)
        self._checkpoints = broker.checkpoints(self.feed.consumer)
        self._recovery = Recovery(
            config, broker.catalogue, self._checkpoints, broker.store, models, decoder
        )
        self._provision()
        self._inputs = {*config.sources, config.log}
        self._survey: Survey | None = None
        self._surveyed = time.monotonic()

        self._owned: set[Place] = set()
        self._located: dict[Place, tuple[Checkpoint | None, Checkpoint]] = {}
        self.partitions: dict[Place, Partition] = {}
        self.merge: Merge | None = None
        self.changed = time.monotonic()
        self.membership: object | None = None
        """Proof of the generation in which the group gave this worker what it owns."""
        self._no_membership = self.feed.consumer.consumer_group_metadata()

    def join(self) -> None:
        self.feed.subscribe(self._config.log, self._gain, self._lose)

    def leave(self) -> None:
        self.close_all()
        self.feed.consumer.close()

    @property
    def settled(self) -> bool:
        """Whether the worker is in the group, and has opened all that it owns."""
        return self.membership is not None and self._opened

    def open_next(self) -> Partition | None:
        """Open one partition if any is waiting, or else the merge if that is."""
        # Checkpoints are about to be read, and must be held against the topics as they are now.
        if not (self._opened or self._located):
            self._compare(self._catalogue.survey(self._inputs))
        if unopened := self._owned - self.partitions.keys():
            if not self._located:
                self._checkpoints.fence(unopened, self.outputs, self._writer)
                self._located = self._locate(dict.fromkeys(unopened, "model"))
            return self._open(min(self._located))
        if self._merge_due:
            merger = self.partitions[self._merger].checkpoint()
            starts = self._locate(self._source_roles())
            self.merge = Merge(self._config, self._decoder, starts, merger)
            self.changed = time.monotonic()
        return None

    def _locate(
        self, roles: dict[Place, Role]
    ) -> dict[Place, tuple[Checkpoint | None, Checkpoint]]:
        return self._recovery.locate(roles, self.topics, self._broker.starts, self._writer)

    def _open(self, place: Place) -> Partition | None:
        stored, start = self._located.pop(place)
        outputs = Outputs(self._config, self.topics)
        try:
            partition = self._recovery.open(place, stored, start, outputs)
        except SiruosError:
            # If this worker was suspended, another may have moved on and trimmed the snapshots.
            if stored and self._checkpoints.find({place: "model"})[place] != stored:
                return None
            raise
        self.partitions[place] = partition
        self.feed.start(place, partition.position)
        self.changed = time.monotonic()
        return partition

    def close_all(self) -> None:
        self.close(self._owned)

    def close_outdated(self) -> None:
        """After a failed commit, close whatever the group's offsets now disagree with."""
        readers = self.partitions | (self.merge.sides if self.merge else {})
        believed = {place: each.committed for place, each in readers.items()}
        outdated = self._checkpoints.outdated(believed)
        self.close([place if place in self.partitions else self._merger for place in outdated])

    def watch_topics(self) -> bool:
        """Notice topics that are deleted, re-created or grown. True when the cluster answered."""
        if self._survey is None:
            if time.monotonic() - self._surveyed > SURVEY_SECONDS:
                self._survey = self._catalogue.survey(self._inputs)
            return False
        if not self._survey.done():
            return False
        survey, self._survey, self._surveyed = self._survey, None, time.monotonic()
        self._compare(survey)
        return True

    def _compare(self, survey: Survey) -> None:
        """After a change, go back to the checkpoints, where it is checked and explained."""
        found = survey.result()
        if all(
            topic in found and found[topic].same_log(self.topics[topic]) for topic in self._inputs
        ):
            self.topics |= found
        else:
            self.close_all()
            self._provision()

    def lag(self, partition: Partition) -> int:
        """Offsets left to publish. Partition 0 also answers for those that are left to merge."""
        lag = self.feed.lag(partition.place, partition.published)
        if self.merge and partition.place == self._merger:
            lag += self.merge.lag()
        return lag

    def merge_more(self) -> int:
        """Let the merge take a step, if this worker has it. Gives the messages that it moved."""
        if not self.merge:
            return 0
        unread = [self.feed.lag(place, each.position) for place, each in self.partitions.items()]
        return self.merge.step(max(unread, default=0))

    def drained(self) -> bool:
        """Whether the whole group has published everything, by what the brokers say now."""
        if not self.settled or any(map(self.lag, self.partitions.values())):
            return False
        roles = self._roles(self._config.log, "model")
        if self._config.merged:
            roles = self._source_roles() | roles
        try:
            return self._checkpoints.at_the_end(roles)
        except KafkaException:
            return False

    def _roles(self, topic: str, role: Role) -> dict[Place, Role]:
        return dict.fromkeys(places_of(self.topics, topic), role)

    def _source_roles(self) -> dict[Place, Role]:
        events, labels = self._config.sources[0], self._config.sources[-1]
        roles = self._roles(events, "events")  # These come first among equal timestamps.
        return roles if labels == events else roles | self._roles(labels, "labels")

    @property
    def _merger(self) -> Place:
        return Place(self._config.log, 0)

    @property
    def _opened(self) -> bool:
        return len(self.partitions) == len(self._owned) and not self._merge_due

    @property
    def _merge_due(self) -> bool:
        return self._config.merged and self._merger in self._owned and not self.merge

    def _provision(self) -> None:
        self.topics, own = self._broker.provision(), self._config.topics
        names = own.predictions, own.metrics, own.traffic, own.dead_letters, own.checkpoints
        self.outputs = places_of(self.topics, *names, own.merged)
        """The partitions that transactions write to."""

    def _gain(self, numbers: list[int]) -> None:
        self._owned.update(Place(self._config.log, number) for number in numbers)
        # A consumer that has lost its session gives blank metadata, which Kafka does not fence.
        membership = self.feed.consumer.consumer_group_metadata()
        self.membership = None if membership == self._no_membership else membership
        self.changed = time.monotonic()
        if numbers:
            log.info("Gained partitions", partitions=sorted(numbers))

    def _lose(self, numbers: list[int]) -> None:
        places = {Place(self._config.log, number) for number in numbers}
        self.close(places)
        self._owned -= places
        self.membership = None
        if numbers:
            log.info("Gave up partitions", partitions=sorted(numbers))

    def close(self, places: Iterable[Place]) -> None:
        for place in places:
            self.feed.forget(place)
            self._located.pop(place, None)
            self.partitions.pop(place, None)
            if self.merge and place == self._merger:
                self.merge.feed.consumer.close()
                self.merge = None
