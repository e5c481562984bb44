"""The worker's loop: read, learn, commit, and now and then snapshot and report."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import structlog
from confluent_kafka import KafkaError, KafkaException

from siruos.errors import SiruosError
from siruos_worker.assignment import Assignment
from siruos_worker.broker import connect
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.errors import describe, raise_if_lasting
from siruos_worker.kafka.feed import DisplacedError, Fetched
from siruos_worker.kafka.merge import STEP
from siruos_worker.kafka.schema_registry import RegistryDecoder, RegistryUnavailable
from siruos_worker.kafka.stranded import Stranded
from siruos_worker.kafka.transactions import Transactions
from siruos_worker.observe.reporter import Reporter
from siruos_worker.pace import COMMIT_SECONDS, Pace
from siruos_worker.quarantine import Quarantine
from siruos_worker.state.changes import ChangeFeed
from siruos_worker.state.models import Models
from siruos_worker.state.snapshotter import Snapshotter

log = structlog.get_logger()

REPORT_SECONDS = 1
REGISTRY_SECONDS = 0.25
JOIN_SECONDS = 30

_REBALANCING = {KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS}


def decoder_for(config: WorkerConfig) -> Decoder:
    url = {"url": config.schema_registry} if config.schema_registry else {}
    registry = config.cluster.registry | url
    schemas = RegistryDecoder(registry) if "url" in registry else None
    return Decoder(schemas, config.options, (config.topic, config.label_topic))


class Loop:
    """Each step gives True once it has done its job, which ends any trouble that it had."""

    def __init__(self, config: WorkerConfig, stop: Event) -> None:
        self._config, self._stop = config, stop
        self._models = Models(config)
        broker = connect(config)
        broker.store.chunks.connect()
        self._transactions = Transactions(config)
        self.assignment = Assignment(
            config, broker, self._models, decoder_for(config), self._transactions.id
        )
        self.reporter = Reporter(config)
        self._snapshotter = Snapshotter(broker.store, config, self.assignment.topics)
        self._changes = None
        if config.topics.changes in self.assignment.topics:
            self._changes = ChangeFeed(broker.catalogue, config.topics.changes)
        self._quarantine = Quarantine(config.merged)
        self._stranded = Stranded(broker.catalogue)
        self._transactions.connect()
        self._threads = ThreadPoolExecutor(config.threads, "siruos-partitions")

        self.processed = 0
        self.heartbeat = time.monotonic()
        self.troubles: dict[str, tuple[float, str]] = {}
        """By what the worker cannot do: since when, and Kafka's last answer."""
        self._pace = Pace(config.threads)
        self._last_message = self._last_in_group = time.monotonic()
        self._commit_failed = False
        self._next_idle_check = 0.0
        self._registry_warned = -float("inf")

    def compile(self) -> None:
        """Call this before `run`, while no other worker waits for this one."""
        self._models.compile()

    def run(self) -> None:
        self.assignment.join()
        self._last_in_group = time.monotonic()
        try:
            while not self._stop.is_set() and not self._idle():
                self._attempt("describe its topics", self.assignment.watch_topics)
                self._attempt("make its output visible", self._watch_transactions)
                self._attempt("join its group", self._watch_group)
                self._attempt("open a partition", self._open)
                self._attempt("apply a change", self._change)
                self._attempt("read", self._read)
                merge = self.assignment.merge
                if self._pace.commit_due() or (merge and merge.full):
                    self._attempt("commit", self._commit)
                self._attempt("write a snapshot", self._snapshot)
                if time.monotonic() - self.reporter.reported > REPORT_SECONDS:
                    self._report()
            self._finish()
        finally:
            self._snapshotter.close()
            self._threads.shutdown()
            self.reporter.close()
            if self._changes:
                self._changes.close()
            self.assignment.leave()

    def _attempt(self, task: str, step: Callable[[], bool]) -> bool:
        done = False
        try:
            done = step()
        except KafkaException as failure:
            raise_if_lasting(failure.args[0], task)
            cause = describe(failure.args[0])
            since, previous = self.troubles.get(task, (time.monotonic(), None))
            self.troubles = self.troubles | {task: (since, cause)}
            if previous is None or cause.split(":")[0] != previous.split(":")[0]:
                say = log.debug if failure.args[0].code() in _REBALANCING else log.warning
                say(f"Cannot {task} for now, and will try again", error=cause)
            if time.monotonic() - since > self._config.give_up_after:
                raise SiruosError(
                    f"The worker could not {task} for {self._config.give_up_after:g} seconds. "
                    f"Kafka answered {cause}. Nothing is lost: start it again when Kafka is back."
                ) from None
            time.sleep(0.05)
        if done and task in self.troubles:
            self.troubles = {other: kept for other, kept in self.troubles.items() if other != task}
        self.heartbeat = time.monotonic()
        return done

    def _watch_transactions(self) -> bool:
        return self._stranded.check(self.assignment.outputs)

    def _watch_group(self) -> bool:
        """librdkafka waits for the group's coordinator for ever, and without a word."""
        if self.assignment.membership is not None:
            self._last_in_group = time.monotonic()
        elif time.monotonic() - self._last_in_group > JOIN_SECONDS:
            cause = "the group's coordinator is away, or its rebalance does not end"
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, cause))
        return True

    def _open(self) -> bool:
        if partition := self.assignment.open_next():
            self.reporter.opened(partition)
        return True

    def _change(self) -> bool:
        if self._changes:
            self._changes.poll()
            for partition in self.assignment.partitions.values():
                while due := not partition.restoring and self._changes.after(
                    partition.history.number
                ):
                    if not partition.anchored:
                        self._snapshotter.anchor(partition)
                    self._snapshotter.change(partition, *due)
        return True

    def _read(self) -> bool:
        try:
            if self._commit_failed:
                self._serve_group()
            else:
                wait = 0 if self._merge() else self._pace.wait()
                self._learn(self.assignment.feed.poll(self._pace.batch, wait))
        except DisplacedError as error:
            log.warning("Going back to the checkpoints", reason=str(error))
            self.assignment.close_all()
        return True

    def _serve_group(self) -> None:
        """Take part in rebalances, but take on no more output than is waiting already."""
        feed = self.assignment.feed
        for run in feed.poll(1, COMMIT_SECONDS):
            feed.start(run.place, self.assignment.partitions[run.place].position)

    def _merge(self) -> bool:
        """Whether the merge has more to do at once."""
        try:
            moved = self.assignment.merge_more()
        except RegistryUnavailable as error:
            self._await_registry(error)
            return False
        if moved:
            self._last_message = time.monotonic()
        return moved >= STEP or bool(self.assignment.merge and self.assignment.merge.full)

    def _learn(self, runs: list[Fetched]) -> None:
        self._pace.begin_batch()
        count = sum(self.assignment.feed.count(run.messages) for run in runs)
        spread = self._config.threads > 1 and len(runs) > 1 and count >= self._pace.batch
        sound = list((self._threads.map if spread else map)(self._process, runs))
        self.assignment.close([run.place for run, ok in zip(runs, sound, strict=True) if not ok])
        if count:
            self._last_message = time.monotonic()
            oldest = min(run.messages[0].timestamp()[1] for run in runs if run.messages)
            self._pace.end_batch(count, oldest)

    def _process(self, run: Fetched) -> bool:
        partition = self.assignment.partitions[run.place]
        try:
            return self._quarantine.process(partition, run.messages, run.end)
        except RegistryUnavailable as error:
            self.assignment.feed.start(run.place, partition.position, REGISTRY_SECONDS)
            self._await_registry(error)
            return True

    def _await_registry(self, error: RegistryUnavailable) -> None:
        if time.monotonic() - self._registry_warned > 30:
            self._registry_warned = time.monotonic()
            log.warning("Waiting for the Schema Registry", error=str(error))

    def _commit(self) -> bool:
        assignment = self.assignment
        if self._commit_failed:
            self._transactions.connect()
            assignment.close_outdated()
        if assignment.membership is None:
            self._commit_failed = bool(assignment.partitions)
            return not self._commit_failed
        self._commit_failed = True

        ready = [each for each in assignment.partitions.values() if not each.restoring]
        for partition in ready:
            if not partition.anchored:
                self._snapshotter.anchor(partition)
        moved = {each: new for each in ready if (new := each.checkpoint()) != each.committed}
        parcels = [parcel for partition in moved for parcel in partition.outbox]
        merge = assignment.merge
        merged = merge.checkpoints() if merge else []
        if merge:
            parcels += merge.outbox
        if moved or merged:
            self._transactions.commit(parcels, [*moved.values(), *merged], assignment.membership)

        for partition, checkpoint in moved.items():
            self._snapshotter.trim(partition, checkpoint)
            self.reporter.committed(partition)
            self.processed += partition.uncommitted
            partition.confirm(checkpoint)
        if merge:
            merge.confirm(merged)
        self._commit_failed = False
        return True

    def _snapshot(self) -> bool:
        return self._snapshotter.tend(self.assignment.partitions.values())

    def _report(self) -> None:
        assignment = self.assignment
        lags = {each: assignment.lag(each) for each in assignment.partitions.values()}
        self.reporter.report(lags, assignment.topics[self._config.log].leaderless)

    def _idle(self) -> bool:
        now, patience = time.monotonic(), self._config.until_idle
        quiet = now - max(self._last_message, self.assignment.changed)
        if patience is None or quiet < patience or self.troubles or now < self._next_idle_check:
            return False
        drained = self.assignment.drained()
        # Asking the brokers may take a tenth of the time, at most.
        self._next_idle_check = now + min(10 * (time.monotonic() - now), 1)
        return drained

    def _finish(self) -> None:
        """Commit, snapshot, and commit the pointers. A rebalance may need a second try."""

        def snapshot_all() -> bool:
            self._snapshotter.take_all(self.assignment.partitions.values())
            return True

        steps = ("commit", self._commit), ("write a snapshot", snapshot_all)
        while not all(self._attempt(*step) for step in (*steps, steps[0])):
            self._serve_group()
        self._report()
