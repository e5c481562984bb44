"""One partition's models. Messages go in, and messages and state come out, with no broker."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from operator import methodcaller
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import structlog
from msgspec.structs import replace

from siruos.engine.contract import State
from siruos.errors import RefusalError
from siruos.pipeline.core import Pipeline
from siruos.pipeline.output import Output
from siruos.reading.alike import Alike
from siruos.reading.messages import pick
from siruos_schemas.messages import Metrics, Traffic
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.bundles import count_bundled
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.outputs import Outputs, Parcel, Reigns
from siruos_worker.kafka.records import Records, first_event, slices, time_field_header
from siruos_worker.observe import traffic
from siruos_worker.observe.splits import Splits
from siruos_worker.pace import EFFICIENT_BATCH
from siruos_worker.state.checkpoints import Checkpoint, Pointer
from siruos_worker.state.history import History, Version
from siruos_worker.state.models import Differences
from siruos_worker.state.snapshots import Written

log = structlog.get_logger()

SLICE_BYTES = 512 << 10
MAX_SLICE_BYTES = 2 << 20
"""Parsed JSON can take 25 times the room of its text."""


class _Learned(NamedTuple):
    records: Records
    usable: list[int] | range
    """The indices of the records that the pipeline got."""
    output: Output
    metrics: list[Metrics]
    traffic: list[Traffic]
    reigns: Reigns


class Partition:
    """A pipeline, its place in the log, and the output that is not committed yet.

    The state is a function of the log before `position`. After a restore, `position` is behind
    the checkpoint, and the messages in between are learned again without any output.
    """

    def __init__(
        self,
        config: WorkerConfig,
        decoder: Decoder,
        outputs: Outputs,
        pipeline: Pipeline,
        checkpoint: Checkpoint,
    ) -> None:
        self._config, self._decoder, self._outputs = config, decoder, outputs
        self.pipeline = pipeline
        self.place, self.retired = checkpoint.place, checkpoint.retired
        self.position = checkpoint.offset
        self._start = checkpoint
        self.committed: Checkpoint | None = None
        self.snapshots: tuple[Pointer, ...] = checkpoint.snapshots
        self.written: Written = WeakKeyDictionary()
        self.outbox: list[Parcel] = []

        self.differences: Differences | None = None
        self.history = History()
        self.unsaved_version: str | None = None
        """The name under which the next snapshot also keeps a version."""
        self.forgotten: list[Version] = []
        """The versions to delete once a snapshot without them is committed."""
        self.from_file: list[str] = []
        self.anchored = True
        """False while no snapshot and replay would give this state. The next commit needs one."""
        self.replay_seconds = 0.0
        """The CPU time that the messages since the newest snapshot took."""
        self.snapshot_seconds = 0.0

        self.shunned: RefusalError | None = None
        """Why the next message, which comes alone, is to be refused unread."""
        self.dead_letters = 0
        self.refusal: RefusalError | None = None
        """Why the last dead letter was one."""
        self.scores: dict[str, Metrics] = {}
        self.traffic: Traffic | None = None
        self.splits = Splits() if checkpoint.models > 1 else None
        self.uncommitted = 0
        self.oldest_uncommitted: int | None = None
        self._alike = False
        self._begun = False
        """Whether the first message of the event topic has come."""

    @property
    def restoring(self) -> bool:
        return self.position < self._start.offset

    @property
    def published(self) -> int:
        """The offset before which the log is both learned and committed."""
        return min(self.position, (self.committed or self._start).offset)

    def counts(self) -> Counter[str]:
        extra = {"waiting": self.pipeline.waiting, "dead_letters": self.dead_letters}
        return Counter(asdict(self.pipeline.counts) | extra)

    def checkpoint(self) -> Checkpoint:
        """What to commit along with the outbox."""
        offset = max(self.position, self._start.offset)
        return replace(
            self._start, offset=offset, snapshots=self.snapshots, changes=self.history.number
        )

    def confirm(self, checkpoint: Checkpoint) -> None:
        """The outbox has been committed with this checkpoint."""
        self.committed, self.outbox = checkpoint, []
        self.uncommitted, self.oldest_uncommitted = 0, None

    def get_state(self) -> State:
        config = self._config
        return {
            "pipeline": self.pipeline.get_state(),
            "dead_letters": self.dead_letters,
            "begun": self._begun,
            "time": self.pipeline.intake.join.time,
            "history": msgspec.to_builtins(self.history),
            "from_file": self.from_file,
            "id_from_key": config.id_from_key,
            "sources": list(config.sources),
            "label_topic": config.label_topic,
            "peers": self._start.peers if config.merged else 0,
        }

    def set_state(self, state: State) -> None:
        """Take what a snapshot holds besides the pipeline."""
        self.dead_letters, self._begun = state["dead_letters"], state.get("begun", True)
        self.history = msgspec.convert(state.get("history", {}), History)
        self.from_file = state.get("from_file", [])

    def process(self, messages: list[Any], end: int) -> None:
        """Take the log up to offset `end`. If a schema is unavailable, `position` says how far."""
        started = time.thread_time()
        if self.restoring:
            cut = bisect_left(messages, self._start.offset, key=methodcaller("offset"))
            for part in self._slices(messages[:cut]):
                self._learn(part)
            messages, self.position = messages[cut:], min(end, self._start.offset)
        if not self.restoring and self.differences:
            self.differences.apply(self.pipeline)
            self.differences = None
        for part in self._slices(messages):
            self._publish(self._learn(part))
        self.position = end
        self.replay_seconds += time.thread_time() - started

    def _learn(self, messages: list[Any]) -> _Learned:
        records = (Records.merged if self._config.merged else Records.direct)(messages)
        if self.shunned:  # A replay would not know to refuse it.
            records.refusals[0], self.anchored = self.shunned, False
        objects = self._decoder.decode(records, self.pipeline.intake.numeric_paths())
        self._alike = isinstance(objects, Alike)
        usable, sides = records.usable(), records.from_label_topic
        output = self.pipeline.process(
            objects,
            keys=pick(records.key_texts(), usable) if self._config.id_from_key else None,
            timestamps=pick(records.timestamps, usable),
            from_label_topic=sides and pick(sides, usable),
            shared=records.shared and pick(records.shared, usable),
        )
        if self.splits:
            self.splits.see(pick(records.keys, usable), objects, self.pipeline.entities())
        records.refusals.update((usable[at], refusal) for at, refusal in output.rejections)
        records.drop_copied_refusals()
        if records.refusals:
            self.dead_letters += len(records.refusals)
            self.refusal = records.refusals[max(records.refusals)]
        self.position = messages[-1].offset() + 1

        number, history = self.place.partition, self.history
        reigns, metrics = [(-1, history.champion)], []
        for window in output.windows:
            metrics += (found := self._outputs.metrics(number, window))
            self.scores = {each.learner: each for each in found}
            precisions = {each.learner: each.scores["average_precision"] for each in found}
            if window.last and not window.provisional and history.judge(precisions):
                reigns.append((window.position, history.champion))
        seen = [traffic.message(number, window) for window in output.traffic]
        self.traffic = seen[-1] if seen else self.traffic
        return _Learned(records, usable, output, metrics, seen, reigns)

    def _publish(self, learned: _Learned) -> None:
        records, usable, output, metrics, seen, reigns = learned
        outputs, partition = self._outputs, self.place.partition
        for scored in output.scored:
            indices = scored.positions
            if isinstance(usable, list):
                indices = pick(usable, indices)
            self.outbox += outputs.predictions(
                scored, records, indices, reigns, self.history.number
            )
        if metrics:
            self.outbox.append(outputs.metrics_parcel(metrics))
        if seen:
            self.outbox += outputs.traffic(seen)
        if output.shared:
            models, timestamp = self._start.models, records.timestamps[-1]
            self.outbox.append(outputs.shared(output.shared, partition, models, timestamp))
        for _, champion in reigns[1:]:
            log.info("Promoted a challenger", partition=partition, champion=champion)
        if records.refusals:
            self.outbox.append(outputs.dead_letters(records))
        if output.fields:
            log.info("Reading fields", partition=partition, fields=output.fields)
        self.uncommitted += len(records.values) - len(records.copies)
        if self.oldest_uncommitted is None:
            self.oldest_uncommitted = records.timestamps[0]

    def _slices(self, messages: list[Any]) -> Iterator[list[Any]]:
        """The parts to learn in turn. The first event may say where events have their time."""
        if not self._begun and (first := first_event(messages, self._config.merged)) is not None:
            yield from self._cut(messages[:first])
            if (name := time_field_header(messages[first])) is not None:
                self.pipeline.suggest_time_field(name.decode(errors="replace") or None)
            self._begun, messages = True, messages[first:]
        yield from self._cut(messages)

    def _cut(self, messages: list[Any]) -> Iterator[list[Any]]:
        """Parts whose dictionaries stay in the CPU's cache. Objects of one shape need none."""
        sample = messages[:: len(messages) // 16 + 1]
        held = count_bundled(sample) if self._config.merged else len(sample)
        efficient = EFFICIENT_BATCH * sum(map(len, sample)) // max(held, 1)
        size = MAX_SLICE_BYTES if self._alike else max(efficient, SLICE_BYTES)
        return slices(messages, min(size, MAX_SLICE_BYTES))
