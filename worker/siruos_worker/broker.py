"""What a worker asks of its cluster, besides reading and publishing."""

import time
from collections.abc import Collection, Mapping

from confluent_kafka import Consumer

from siruos.engine.contract import State
from siruos_schemas.embedded import EmbeddedCluster
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Catalogue, Place, Survey, TopicInfo
from siruos_worker.kafka.errors import REQUEST_SECONDS
from siruos_worker.kafka.provision import provision, wanted_topics
from siruos_worker.state.checkpoints import Checkpoint, Checkpoints, Pointer, Role
from siruos_worker.state.claim import claim
from siruos_worker.state.snapshots import SnapshotStore


def connect(config: WorkerConfig) -> "Broker":
    return (EmbeddedBroker if isinstance(config.cluster, EmbeddedCluster) else Broker)(config)


class Broker:
    """An application's topics, checkpoints and snapshots in Kafka."""

    _catalogue_type, _store_type, _checkpoints_type = Catalogue, SnapshotStore, Checkpoints

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self.catalogue = self._catalogue_type(config.cluster, config.topics.group)
        self.store = self._store_type(self.catalogue, config.topics)
        self.starts: dict[Place, int] = {}
        """Where to read a partition that has no checkpoint, if not from its start."""

    def checkpoints(self, consumer: Consumer) -> Checkpoints:
        return self._checkpoints_type(self.catalogue, self._config.topics, consumer)

    def provision(self) -> dict[str, TopicInfo]:
        """Describe the user's topics and the application's, having made those that were missing."""
        return provision(self.catalogue, self._config, self._claim)

    def _claim(self, topics: Mapping[str, TopicInfo]) -> None:
        self.starts = claim(self._config, self.catalogue, self.store.chunks, topics)


class _Listing(Survey):
    def __init__(self, found: dict[str, TopicInfo]) -> None:
        self._answers, self._found = {}, found

    def result(self) -> dict[str, TopicInfo]:
        return self._found


class _EmbeddedCatalogue(Catalogue):
    def survey(self, topics: Collection[str]) -> Survey:
        """Asking about a topic makes it."""
        listed = {t: self.admin.list_topics(t, timeout=REQUEST_SECONDS).topics[t] for t in topics}
        return _Listing({t: TopicInfo("", len(found.partitions)) for t, found in listed.items()})

    def offsets(self, place: Place) -> range:
        return range(0)

    def open_transactions(self, places: Collection[Place]) -> dict[Place, int]:
        return {}


class _NoCheckpoints(Checkpoints):
    def find(self, roles: Mapping[Place, Role]) -> dict[Place, Checkpoint | None]:
        return dict.fromkeys(roles)

    def fence(self, places: Collection[Place], outputs: Collection[Place], own: str) -> None:
        pass

    def outdated(self, believed: Mapping[Place, Checkpoint | None]) -> list[Place]:
        return []

    def at_the_end(self, roles: Mapping[Place, Role]) -> bool:
        return True


class _NoStore(SnapshotStore):
    def upload(self, partition: int, offset: int, state: State, *_: object) -> Pointer:
        return Pointer("", offset, 0, 0, 0, time.time())

    def trim(self, checkpoint: Checkpoint) -> None:
        pass


class EmbeddedBroker(Broker):
    """librdkafka's mock, which serves one worker and keeps nothing for a successor."""

    _catalogue_type, _store_type, _checkpoints_type = _EmbeddedCatalogue, _NoStore, _NoCheckpoints

    def provision(self) -> dict[str, TopicInfo]:
        config = self._config
        needed = [name for name, plan in wanted_topics(config, 1).items() if not plan.without]
        return self.catalogue.survey([*config.sources, *needed]).result()
