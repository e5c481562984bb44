"""Take over a partition: find its checkpoint, check that it still holds, and load a snapshot."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import structlog
from msgspec.structs import replace

from siruos.errors import SiruosError
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Catalogue, Place, TopicInfo, same_topic
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.errors import start_afresh
from siruos_worker.kafka.outputs import Outputs
from siruos_worker.partition import Partition
from siruos_worker.state.checkpoints import Checkpoint, Checkpoints, Role
from siruos_worker.state.models import Models
from siruos_worker.state.snapshots import SnapshotStore, Written

log = structlog.get_logger()


class Recovery:
    """Opens partitions where the application left them, or refuses and says why."""

    def __init__(
        self,
        config: WorkerConfig,
        catalogue: Catalogue,
        checkpoints: Checkpoints,
        store: SnapshotStore,
        models: Models,
        decoder: Decoder,
    ) -> None:
        self._config, self._catalogue, self._checkpoints = config, catalogue, checkpoints
        self._store, self._models, self._decoder = store, models, decoder
        self._way_out = start_afresh(config.topics.name)

    def locate(
        self,
        roles: Mapping[Place, Role],
        topics: Mapping[str, TopicInfo],
        starts: Mapping[Place, int],
        writer: str,
    ) -> dict[Place, tuple[Checkpoint | None, Checkpoint]]:
        """Each partition's stored checkpoint, if it has one, and the one to go on from.

        `starts` has the offsets at which a new application begins.
        """
        stored = self._checkpoints.find(roles)
        found = {}
        for place, role in roles.items():
            info, old = topics[place.topic], stored[place]
            held = self._catalogue.offsets(place)
            start = Checkpoint(
                role=role,
                topic=place.topic,
                topic_id=info.id,
                partition=place.partition,
                partitions=info.partitions,
                offset=max(held.start, starts.get(place, 0)),
                routing=old.routing if old else "key",
                active=old.active if old else None,
                writer=writer,
            )
            if role == "model":
                self._check_models(start)
            if old is not None:
                self._check_topic(old, start, held)
                self._check_retention(place, old.offset, held)
                start = replace(start, offset=max(old.offset, held.start), snapshots=old.snapshots)
            found[place] = old, start
        return found

    def open(
        self, place: Place, stored: Checkpoint | None, start: Checkpoint, outputs: Outputs
    ) -> Partition:
        """A partition's models, as of the newest snapshot that can be read."""
        config = self._config
        peers = start.peers if config.merged else 0
        if stored is None:
            partition = Partition(config, self._decoder, outputs, self._models.fresh(peers), start)
            partition.anchored, partition.from_file = False, self._models.from_file
            log.info("Starting a partition", partition=place.partition, offset=start.offset)
            return partition

        written: Written = WeakKeyDictionary()
        pointer, state = next(self._store.readable(stored, written), (None, {}))
        if pointer is None:
            raise SiruosError(
                f"No snapshot of {place} can be read from {config.topics.snapshots}: they were "
                f"deleted or are damaged. {self._way_out}"
            )
        held = self._catalogue.offsets(place)
        self._check_retention(place, pointer.offset, held)
        pipeline, differences = self._models.restore(state, peers)
        partition = Partition(config, self._decoder, outputs, pipeline, start)
        partition.committed, partition.differences = stored, differences
        partition.written = written
        partition.snapshots = stored.snapshots[stored.snapshots.index(pointer) :]
        partition.position = max(pointer.offset, held.start)
        partition.set_state(state)
        partition.from_file = list(dict.fromkeys([*partition.from_file, *self._models.from_file]))
        partition.anchored = not differences and partition.position == pointer.offset
        partition.process([], partition.position)
        detail = {}
        if differences:
            detail = {"added": list(differences.added), "dropped": differences.dropped}
        log.info(
            "Resuming a partition",
            partition=place.partition,
            snapshot=pointer.offset,
            offset=stored.offset,
            **detail,
        )
        return partition

    def _check_models(self, start: Checkpoint) -> None:
        name, asked = self._config.topics.name, self._config.models
        if asked not in (None, start.models):
            raise SiruosError(
                f"The application {name} has --models {start.models}. To change that, stop its "
                f"workers and run `siruos snapshots resize --name {name} --models {asked}`."
            )

    def _check_topic(self, old: Checkpoint, new: Checkpoint, held: range) -> None:
        if not same_topic(old.topic_id, new.topic_id):
            raise SiruosError(
                f"The topic {old.topic} was deleted and re-created, so the application's offsets "
                f"belong to other messages. {self._way_out}"
            )
        if held.stop < old.offset:
            raise SiruosError(
                f"The worker had reached offset {old.offset} in {old.place}, which now ends at "
                f"{held.stop}: the cluster has lost messages. {self._way_out}"
            )
        if (
            old.partitions != new.partitions
            and old.partition == 0
            and old.topic in self._config.sources
        ):
            log.warning(
                "Partitions were added. Every model is kept. Without a merge, each new "
                "partition starts a model of its own, and a late label whose key has moved to "
                "another partition than its event's stays unmatched",
                topic=old.topic,
                before=old.partitions,
                now=new.partitions,
            )

    def _check_retention(self, place: Place, needed: int, held: range) -> None:
        if needed >= held.start:
            return
        if not self._config.skip_expired:
            raise SiruosError(
                f"To resume, the worker needs {place} from offset {needed}, but the messages "
                f"before {held.start} have expired or were deleted. To keep the models and go on "
                f"without those messages, run once with --skip-expired. {self._way_out}"
            )
        log.warning("Skipping expired messages", place=str(place), first=needed, next=held.start)
