"""A silent copy of an application's models: a takeover that never ends and never publishes."""

import dataclasses
import importlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import Any, NamedTuple, Self

import structlog
from confluent_kafka import KafkaException
from msgspec.structs import replace

from siruos.errors import RefusalError, SiruosError
from siruos.models.boosting.schedule import BoostingLearner
from siruos_schemas.clients import Cluster
from siruos_worker.broker import connect
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.feed import DisplacedError, Feed, Fetched
from siruos_worker.kafka.outputs import Outputs
from siruos_worker.kafka.ranges import read_range
from siruos_worker.kafka.schema_registry import RegistryUnavailable
from siruos_worker.loop import decoder_for
from siruos_worker.partition import Partition
from siruos_worker.serve.answers import read_event
from siruos_worker.serve.keys import Keys, Sampled
from siruos_worker.serve.source import Model
from siruos_worker.state.application import Application
from siruos_worker.state.checkpoints import Checkpoint, decode
from siruos_worker.state.models import Models
from siruos_worker.state.recovery import Recovery

log = structlog.get_logger()

_NEVER = 2**62
"""A partition publishes nothing before its checkpoint's offset."""
_POLL_MESSAGES, _POLL_SECONDS = 5000, 0.1
_TURN, _TURNS, _PAUSE_SECONDS = 16, 30, 0.002
"""What a poll brings is learned in short turns, and the requests that waited pass in between."""
_SPARE_ROWS = 64
"""A message can teach several rows, when the wait of earlier events ends."""
_CHECK_SECONDS = 2
_SAMPLE = 100


class _Copy(NamedTuple):
    partition: Partition
    model: Model


class Replica:
    """Entering it restores and catches up. A thread then follows the log until it is left."""

    def __init__(
        self, cluster: Cluster, name: str, learners: Sequence[str], schema_registry: str | None
    ) -> None:
        self._application = Application(cluster, name)
        self._given: dict[str, Any] = {
            "learners": tuple(learners),
            "schema_registry": schema_registry,
        }
        self._configure()
        self._control = Place(self._config.topics.checkpoints, 0)
        self._feed = Feed(cluster, self._config.topics.group, bundled=self._config.merged)
        self._checkpoints: dict[int, Checkpoint] = {}
        self._outdated: set[int] = set()
        self._copies: dict[int, _Copy] = {}
        self._serving: dict[int, Model] = {}
        """A new copy takes the place of the old only when it has caught up."""
        self._keys: Keys | None = None
        self._current = self._checked = -float("inf")
        self._stop = Event()
        self._thread = Thread(target=self._follow, name="siruos-replica", daemon=True)

    def __enter__(self) -> Self:
        # The first training would import this while requests wait.
        importlib.import_module("siruos.models.boosting.training")
        self._feed.assign([self._control])
        self._start_over()
        while self._keys is None:
            try:
                self._step()
            except DisplacedError:  # A worker has trimmed the log behind a newer snapshot.
                self._start_over()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(5)

    @property
    def numbers(self) -> Sequence[int]:
        return sorted(self._serving)

    @property
    def behind(self) -> float:
        return time.monotonic() - self._current

    def model(self, number: int) -> Model:
        return self._serving[number]

    def route(self, event: dict[str, Any], key: str | None) -> int:
        assert self._keys
        return self._keys.route(event, key)

    def _configure(self) -> None:
        self._config = dataclasses.replace(self._application.config(), **self._given)
        self._broker, self.options = connect(self._config), self._config.options
        self._decoder = decoder_for(self._config)

    def _start_over(self) -> None:
        end = self._broker.catalogue.offsets(self._control).stop
        found = self._application.checkpoints()
        self._checkpoints = {each.partition: each for each in found if not each.retired}
        self._outdated = set(self._checkpoints)
        self._feed.start(self._control, end)

    def _follow(self) -> None:
        failed = False
        while not self._stop.wait(_CHECK_SECONDS * failed):
            try:
                if failed:
                    self._start_over()
                self._step()
                failed = False
            except Exception as error:
                if not failed:
                    known = isinstance(error, KafkaException | DisplacedError | SiruosError)
                    text = "Cannot follow the application for now, and will restore again"
                    log.warning(text, error=str(error), exc_info=not known)
                failed = True
        self._feed.consumer.close()

    def _step(self) -> None:
        if self._outdated:
            self._restore()
        started = time.monotonic()
        runs = self._feed.poll(_POLL_MESSAGES, _POLL_SECONDS)
        level = {
            number: copy.model
            for number, copy in self._copies.items()
            if self._feed.caught_up(copy.partition.place)
        }
        for run in runs:
            if run.place == self._control:
                self._note(run)
            elif not self._learn(run):
                level.pop(run.place.partition, None)
        self._serving = self._serving | level
        if started - self._checked > _CHECK_SECONDS or self._keys is None:
            # A feed that hears nothing cannot tell a quiet topic from a cluster that is away.
            self._broker.catalogue.offsets(self._control)
            self._checked = started
            self._find_keys()
        if len(level) == len(self._copies) and not self._outdated:
            self._current = started

    def _note(self, run: Fetched) -> None:
        """A model whose state no longer follows from its earlier snapshots is restored again."""
        for message in run.messages:
            new = decode(message.value() or b"")
            if new and new.role == "model" and not new.retired:
                old, self._checkpoints[new.partition] = self._checkpoints.get(new.partition), new
                if not (old and old.changes == new.changes and {*old.snapshots} & {*new.snapshots}):
                    self._outdated.add(new.partition)

    def _restore(self) -> None:
        if self._copies:
            self._configure()
        config, broker = self._config, self._broker
        checkpoints, models = broker.checkpoints(self._feed.consumer), Models(config)
        recovery = Recovery(
            config, broker.catalogue, checkpoints, broker.store, models, self._decoder
        )
        outputs = Outputs(config, broker.catalogue.survey([config.topics.predictions]).result())
        for number in sorted(self._outdated):
            stored = self._checkpoints[number]
            partition = recovery.open(stored.place, stored, replace(stored, offset=_NEVER), outputs)
            if stored.place not in self._feed.positions:
                self._feed.assign([stored.place])
            self._feed.start(stored.place, partition.position)
            champion = partition.history.champion or next(iter(partition.pipeline.learners))
            model = Model(partition.pipeline, Lock(), champion, partition.history.number)
            self._copies[number] = _Copy(partition, model)
            self._outdated.remove(number)

    def _learn(self, run: Fetched) -> bool:
        """False if some of it has to wait for a schema."""
        partition, model = self._copies[run.place.partition]
        messages = run.messages
        shortest = _TURN * len(messages) // max(self._feed.count(messages), 1)
        turn = _POLL_MESSAGES if self.behind > 0.5 else max(shortest, len(messages) // _TURNS, 1)
        try:
            for start in range(0, len(messages), turn):
                part = messages[start : start + turn]
                for learner in model.pipeline.learners.values():
                    if isinstance(learner, BoostingLearner):
                        learner.await_trees(self._feed.count(part) + _SPARE_ROWS)
                with model.lock:
                    partition.process(part, part[-1].offset() + 1)
                    model.champion = partition.history.champion or model.champion
                time.sleep(_PAUSE_SECONDS)
        except RegistryUnavailable as error:
            log.warning("Waiting for the Schema Registry", error=str(error))
            self._feed.start(run.place, partition.position)
            self._stop.wait(_CHECK_SECONDS)
            return False
        return True

    def _find_keys(self) -> None:
        """Once all models are there, and again while the topic has given nothing to go by."""
        count = max((each.models for each in self._checkpoints.values()), default=1)
        settled = self._keys and self._keys.models == count and self._keys.informed
        if not settled and self._serving.keys() >= set(range(count)):
            self._keys = Keys(self._config, count, [*self._sample()] if count > 1 else [])

    def _sample(self) -> Iterator[Sampled]:
        catalogue, topic = self._broker.catalogue, self._config.topic
        for number in range(min(catalogue.survey([topic]).result()[topic].partitions, 4)):
            place = Place(topic, number)
            for message in read_range(catalogue, place, catalogue.offsets(place)[-_SAMPLE:]):
                with suppress(RefusalError):
                    event = read_event(self._decoder, message.value(), message.timestamp()[1])
                    yield Sampled(message.key(), number, event)
