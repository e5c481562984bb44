"""Tell how the partitions are getting on: in status messages, in the log, and to monitoring."""

import os
import socket
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import structlog
from confluent_kafka import KafkaException

from siruos.errors import RefusalError
from siruos_schemas.messages import Metrics, Move, Status
from siruos_worker.config import WorkerConfig
from siruos_worker.observe.concerns import concerns
from siruos_worker.observe.hints import find_hints, key_hints, partition_hints
from siruos_worker.observe.monitoring import COUNTERS
from siruos_worker.partition import Partition

log = structlog.get_logger()

_LOG_SECONDS = 30
_ALARM_SECONDS = 60
"""On a fast stream, an alarm could come and go between two scrapes."""
_COUNTS = (*COUNTERS, "waiting")
_LOSSES = {
    "dead_letters": "Messages went to the dead-letter topic",
    "expired": "Events waited past --label-wait and had no label",
    "evicted": "Events stopped waiting for a label: --max-waiting was reached, or an id came again",
    "unmatched_labels": "Labels matched no event",
    "refused_labels": "Labels were refused, though their events were scored",
}


@dataclass
class _Progress:
    """What a partition had done at the last report."""

    counts: Counter[str]
    offset: int = -1
    moved: float = field(default_factory=time.monotonic)
    latency: float | None = None
    restoring: bool = False
    alarms: dict[str, tuple[float, Move]] = field(default_factory=dict)
    """By field: when it was first seen, and what it says."""


class Reporter:
    """The loop feeds it. `statuses` and `scores` are replaced whole, so any thread may read."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._producer = config.cluster.producer(
            defaults={"queue.buffering.max.messages": 1000, "message.timeout.ms": 5000}
        )
        self._progress: dict[Partition, _Progress] = {}
        self._unlogged: Counter[str] = Counter()
        self._refusal: RefusalError | None = None
        self._concerns: dict[str, str] = {}
        self._hinted: set[str] = set()
        self._logged = time.monotonic() - _LOG_SECONDS
        self.reported = time.monotonic()
        self.statuses: list[Status] = []
        self.scores: list[Metrics] = []

    def opened(self, partition: Partition) -> None:
        self._progress[partition] = _Progress(partition.counts(), restoring=partition.restoring)

    def committed(self, partition: Partition) -> None:
        if partition.oldest_uncommitted is not None:
            progress = self._progress[partition]
            latency = time.time() - partition.oldest_uncommitted / 1000
            progress.latency = max(progress.latency or 0.0, latency)

    def report(self, lags: dict[Partition, int], leaderless: Collection[int]) -> None:
        """Publish each partition's status. A status that cannot be sent is dropped."""
        self._progress = {partition: self._progress[partition] for partition in lags}
        counts = {partition: partition.counts() for partition in lags}
        self._refusal = next((p.refusal for p in lags if p.refusal), self._refusal)
        totals = sum(counts.values(), Counter[str]())
        classes = max((len(p.pipeline.intake.encoder.classes) for p in lags), default=0)
        hints = find_hints(self._config, totals, classes, not any(lags.values()), self._refusal)
        windows = [metrics for partition in lags for metrics in partition.scores.values()]
        splits = [partition.splits for partition in lags if partition.splits]
        only_one_is_used = len(lags) > 1 and sum(one["events"] > 0 for one in counts.values()) == 1
        if splits and not only_one_is_used:
            split = {entity for one in splits for entity in one.entities}
            if self._config.merged:
                hints |= key_hints(
                    {name for one in lags for name in one.pipeline.entities()}, split
                )
            else:
                hints |= partition_hints(windows, totals["labelled"] / len(lags), split)
        for kind in hints.keys() - self._hinted:
            log.warning(hints[kind])
        self._hinted.update(hints)

        self.statuses = [
            self._status(partition, lag, partition.place.partition in leaderless, [*hints.values()])
            for partition, lag in lags.items()
        ]
        self.scores = windows
        self._log_concerns()
        self.reported = time.monotonic()
        with suppress(BufferError, KafkaException):
            for status in self.statuses:
                value, key = msgspec.json.encode(status), str(status.partition)
                self._producer.produce(self._config.topics.status, value, key)
        self._producer.poll(0)
        if self.reported - self._logged > _LOG_SECONDS:
            self._log_losses()

    def close(self) -> None:
        self._log_losses()
        self._producer.flush(1)

    def _status(self, partition: Partition, lag: int, leaderless: bool, hints: list[str]) -> Status:
        now, progress, counts = time.monotonic(), self._progress[partition], partition.counts()
        fresh = counts - progress.counts
        if not progress.restoring:
            self._unlogged += fresh
        offset = partition.published
        if offset != progress.offset or not (lag or leaderless):
            progress.moved = now
        state: Literal["restoring", "running", "stalled"] = "running"
        if now - progress.moved > self._config.stall_after:
            state = "stalled"
        elif partition.restoring:
            state = "restoring"
        newest = partition.snapshots[0].timestamp if partition.snapshots else None
        alarms = {name: a for name, a in progress.alarms.items() if now - a[0] < _ALARM_SECONDS}
        for move in partition.traffic.moved if partition.traffic else ():
            if move.alarm:
                alarms[move.field] = alarms.get(move.field, (now,))[0], move
        self._progress[partition] = _Progress(
            counts, offset, progress.moved, restoring=partition.restoring, alarms=alarms
        )
        return Status(
            partition=partition.place.partition,
            worker=self._name,
            timestamp=time.time(),
            state=state,
            offset=offset,
            lag=lag,
            events_per_second=fresh["events"] / (now - self.reported),
            latency_seconds=progress.latency,
            snapshot_age_seconds=None if newest is None else max(0.0, time.time() - newest),
            model_bytes=partition.pipeline.nbytes,
            hints=hints,
            labels_stopped=partition.pipeline.labels_stopped,
            lacking_fields=list(partition.pipeline.lacking_fields()),
            alarms=[move for _, move in alarms.values()],
            traffic=partition.traffic,
            retired=partition.retired,
            **{name: counts[name] for name in _COUNTS},
        )

    def _log_concerns(self) -> None:
        before, self._concerns = self._concerns, concerns(self.statuses)
        for kind in sorted(self._concerns.keys() - before.keys()):
            log.warning(self._concerns[kind])
        for kind in sorted(before.keys() - self._concerns.keys()):
            log.info("A warning no longer holds", warning=before[kind])

    def _log_losses(self) -> None:
        # An event that became the default label has expired too, but was not lost.
        self._unlogged["expired"] -= self._unlogged.pop("defaulted", 0)
        for name, message in _LOSSES.items():
            if count := self._unlogged.pop(name, 0):
                detail = {"last_reason": str(self._refusal)} if name == "dead_letters" else {}
                log.warning(message, count=count, **detail)
                self._logged = time.monotonic()
