"""Look at an application's stored models from outside, change it, or reset it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException
from msgspec.structs import replace

from siruos.engine.contract import State
from siruos.errors import SiruosError
from siruos.options import Options
from siruos.support.settings import suggest
from siruos_schemas.clients import Cluster
from siruos_schemas.topics import Topics
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Catalogue, Place, places_of
from siruos_worker.kafka.errors import REQUEST_SECONDS, outcome, raise_if_lasting, start_afresh
from siruos_worker.kafka.provision import widen
from siruos_worker.kafka.ranges import read_range
from siruos_worker.state.changes import Change, numbered
from siruos_worker.state.checkpoints import Checkpoint, Pointer, read_lasting
from siruos_worker.state.claim import read_records
from siruos_worker.state.history import History
from siruos_worker.state.snapshots import SnapshotStore


class Application:
    """What the workers with one name have left in a cluster. They may still be running."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._topics = cluster, Topics(name)
        self._catalogue = Catalogue(cluster, self._topics.group)
        self._admin = self._catalogue.admin
        self._store = SnapshotStore(self._catalogue, self._topics)
        topics = self._topics
        self._stores = (
            topics.snapshots,
            topics.waiting,
            topics.versions,
            topics.merged,
            topics.changes,
        )
        own = topics.checkpoints, *self._stores
        self._found = self._catalogue.survey(own).result()
        if topics.checkpoints not in self._found:
            raise SiruosError(
                f"There is no application {name} at {cluster.servers}. --name takes the worker's "
                "--name, which is its topic unless given."
            )

    def checkpoints(self) -> list[Checkpoint]:
        """Those of the partitions that have models, in order."""
        found = read_lasting(self._catalogue, self._topics).values()
        return sorted((c for c in found if c.role == "model"), key=lambda c: c.partition)

    def describe(self, partition: int) -> dict[str, Any]:
        """All that a partition's newest snapshot says, but for the models' arrays."""
        pointer, state = self._newest(partition)
        pipeline = state["pipeline"]
        return {
            "partition": partition,
            "offset": pointer.offset,
            "bytes": pointer.size,
            "timestamp": pointer.timestamp,
            "topics": state["sources"],
            "options": pipeline["options"] | {"id_from_key": state["id_from_key"]},
            "counts": pipeline["counts"] | {"dead_letters": state["dead_letters"]},
            "learners": {
                name: {"kind": learner["kind"], "settings": learner["settings"]}
                for name, learner in pipeline["learners"].items()
            },
            "fields": pipeline["readings"],
        }

    def model(self, partition: int, learner: str | None = None) -> State:
        """A partition's newest model, with one learner or all, for `write_model`."""
        model: State = self._newest(partition)[1]["pipeline"]
        stored = model["learners"]
        if learner is None:
            return model
        if learner not in stored:
            raise SiruosError(f"There is no learner {learner!r}. {suggest(learner, stored)}")
        return model | {"learners": {learner: stored[learner]}}

    def config(self) -> WorkerConfig:
        """Options under which the snapshots can be restored, with the learners that they hold."""
        if not (checkpoints := self.checkpoints()):
            raise SiruosError(f"{self._topics.name} has no model yet. Start a worker first.")
        checkpoint = checkpoints[0]
        state = self._read(checkpoint)[1]
        sources, merged = state["sources"], checkpoint.topic == self._topics.merged
        return WorkerConfig(
            cluster=self._cluster,
            topic=sources[0],
            name=self._topics.name,
            label_topic=state.get("label_topic", sources[-1] if merged else None),
            models=checkpoint.models if merged else None,
            id_from_key=state["id_from_key"],
            options=msgspec.convert(state["pipeline"]["options"], Options),
        )

    def histories(self) -> dict[int, History]:
        """Each model's, as of its newest snapshot."""
        return {
            each.partition: msgspec.convert(self._read(each)[1].get("history", {}), History)
            for each in self.checkpoints()
        }

    def changes(self) -> dict[int, Change]:
        return numbered(read_range(self._catalogue, self._place_of_changes()))

    def check(self, change: Change) -> None:
        """Refuse a change that names what the application does not have."""
        if checkpoints := self.checkpoints():
            state = self._read(checkpoints[0])[1]
            history = msgspec.convert(state.get("history", {}), History)
            history.check(change, state["pipeline"]["learners"])

    def change(self, change: Change) -> int:
        """Ask for a change, and give its number. Each model applies it once a worker has it."""
        value = msgspec.json.encode(change)
        return self._store.chunks.append(self._place_of_changes(), [(None, value)])[0] + 1

    def _place_of_changes(self) -> Place:
        if self._topics.changes not in self._found:
            raise SiruosError(
                f"There is no topic {self._topics.changes}. Create it, or let the worker, and "
                "restart the workers."
            )
        return Place(self._topics.changes, 0)

    def resize(self, models: int) -> None:
        """Retire the models beyond this number, or add copies of those whose keys they take."""
        topics, found = self._topics, read_lasting(self._catalogue, self._topics)
        old = {each.partition: each for each in found.values() if each.role == "model"}
        if not old or old[min(old)].topic != topics.merged:
            raise SiruosError(
                f"{topics.name} has a model for each partition. Only an application with "
                f"--models or --label-topic can be resized. {start_afresh(topics.name)}"
            )
        self._delete_group()
        stores = topics.snapshots, topics.waiting, topics.versions, topics.merged
        widen(self._admin, self._found, stores, models)
        donors = [old[number] for number in sorted(old) if not old[number].retired]
        for number in range(models):
            own, donor = old.get(number), donors[number % len(donors)]
            if own is None or (own.retired and self._has_fallen_behind(own, donor)):
                old[number] = self._copy(donor, number, own.offset if own else 0)
        size = {"partitions": max(models, donors[0].partitions), "active": models}
        found |= {each.key: replace(each, **size) for each in old.values()}
        self._write(
            {key: msgspec.json.encode(replace(each, routing="key")) for key, each in found.items()}
        )

    def _has_fallen_behind(self, retired: Checkpoint, donor: Checkpoint) -> bool:
        """Whether the stream has gone on for longer than any of its events would have waited."""
        then, now = (self._read(each)[1] for each in (retired, donor))
        return bool(now.get("time", 0) - then.get("time", 0) > self.config().options.label_wait)

    def _copy(self, donor: Checkpoint, number: int, offset: int) -> Checkpoint:
        """The worker drops the copy's waiting events, which stay the donor's."""
        state = self._read(donor)[1] | {"copied": True, "dead_letters": 0}
        history = msgspec.convert(state.get("history", {}), History)
        history.versions = [
            replace(each, span=self._store.keep(number, each.name, 0, model).span, offset=0)
            for each in history.versions
            if (model := self._store.load(donor.partition, each))
        ]
        state["history"] = msgspec.to_builtins(history)
        pointer = self._store.upload(number, offset, state)
        return replace(donor, partition=number, offset=offset, snapshots=(pointer,))

    def _write(self, records: Mapping[bytes, bytes | None]) -> None:
        """All or none of these reach the checkpoint topic."""
        producer = self._cluster.producer({"transactional.id": f"{self._topics.group}.reset"})
        producer.init_transactions(REQUEST_SECONDS)
        producer.begin_transaction()
        for key, value in records.items():
            producer.produce(self._topics.checkpoints, value, key, 0)
        producer.commit_transaction(REQUEST_SECONDS)

    def reset(self) -> None:
        """Forget the offsets and the models. The topics and all published output stay."""
        topics = self._topics
        # This waits for a dead worker's transaction, which could otherwise outlive the reset.
        read_lasting(self._catalogue, topics)
        self._delete_group()
        self._write(dict.fromkeys(read_records(self._catalogue, Place(topics.checkpoints, 0))))
        for topic in self._found.keys() & self._stores:
            self._empty(topic)

    def _empty(self, topic: str) -> None:
        places = places_of(self._found, topic)
        if topic == self._topics.versions:
            for place in places:
                messages = read_range(self._catalogue, place)
                self._store.chunks.append(place, [(m.key(), None) for m in messages if len(m)])
        elif not all(self._catalogue.truncate(p) for p in places if self._catalogue.offsets(p)):
            outcome(self._admin.delete_topics([topic], request_timeout=REQUEST_SECONDS)[topic])

    def _delete_group(self) -> None:
        group = self._topics.group
        try:
            outcome(self._admin.delete_consumer_groups([group])[group])
        except KafkaException as failure:
            error = failure.args[0]
            raise_if_lasting(error, f"delete the consumer group {group}")
            if error.code() == KafkaError.NON_EMPTY_GROUP:
                raise SiruosError(
                    f"Workers of {self._topics.name} are still running. Stop them first. One that "
                    "was killed counts as running until its session ends, 6 seconds by default."
                ) from None
            if error.code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise

    def _newest(self, partition: int) -> tuple[Pointer, State]:
        checkpoints = {checkpoint.partition: checkpoint for checkpoint in self.checkpoints()}
        if partition not in checkpoints:
            raise SiruosError(
                f"{self._topics.name} has no model for partition {partition}. It has models for: "
                f"{', '.join(map(str, checkpoints)) or 'none yet'}."
            )
        return self._read(checkpoints[partition])

    def _read(self, checkpoint: Checkpoint) -> tuple[Pointer, State]:
        for found in self._store.readable(checkpoint):
            return found
        raise SiruosError(
            f"No snapshot of partition {checkpoint.partition} can be read from "
            f"{self._topics.snapshots}."
        )
