"""Wires a replay, a worker and a feed of its scores to one embedded broker."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, cast

from confluent_kafka import Producer

from siruos.labels.schedule import Delay
from siruos.options import Options
from siruos_producers import Source
from siruos_producers.replay import replay
from siruos_schemas.clients import Cluster
from siruos_schemas.embedded import RETAINED_BYTES, embedded_cluster
from siruos_schemas.topics import Topics
from siruos_worker.config import WorkerConfig
from siruos_worker.observe.overview import Overview, Summary
from siruos_worker.observe.overview_feed import OverviewFeed
from siruos_worker.worker import Worker

TOPICS = Topics("demo")
RECENT_WINDOWS = 5
UPDATE_SECONDS = 1.0


class Timing(NamedTuple):
    """When the events and their labels come."""

    label_delay: Delay
    label_time_field: str | None
    time_field: str | None


def run_demo(
    source: Source,
    learners: list[str],
    options: Options,
    timing: Timing,
    *,
    seed: int,
    rate: float,
    show: Callable[[Summary], None],
) -> Summary:
    """Show progress until every event is scored, then give the scores of the whole run."""
    stopped = threading.Event()
    with embedded_cluster() as cluster, ThreadPoolExecutor(2) as threads:
        _create(cluster, TOPICS.name, TOPICS.metrics, TOPICS.status)
        worker = Worker(
            WorkerConfig(
                cluster=cluster,
                topic=TOPICS.name,
                learners=tuple(learners),
                seed=seed,
                options=options,
            )
        )
        try:
            sent = threads.submit(_replay, source, cluster, rate, worker, stopped, timing)
            summary = threads.submit(_follow, cluster, sent, show, stopped)
            summary.add_done_callback(lambda _: worker.stop())
            # The worker has the main thread, so that Ctrl-C can interrupt its compiling.
            worker.run()
        finally:
            stopped.set()
        return summary.result()


def _create(cluster: Cluster, *topics: str) -> None:
    """The embedded broker makes a topic when a producer first asks for it."""
    with cluster.producer() as producer:
        for topic in topics:
            producer.list_topics(topic, timeout=30)


def _replay(
    source: Source,
    cluster: Cluster,
    rate: float,
    worker: Worker,
    stopped: threading.Event,
    timing: Timing,
) -> int:
    """Replay no further ahead of the worker than the embedded broker is sure to keep."""
    batch = next(iter(source))
    event_bytes = batch.nbytes // len(batch) + sum(len(name) + 24 for name in batch.schema.names)
    backlog = max(RETAINED_BYTES // (4 * event_bytes), 2)

    def wait_until(condition: Callable[[], bool]) -> None:
        while not (stopped.is_set() or condition()):
            time.sleep(0.01)
        if stopped.is_set():
            raise CancelledError

    wait_until(lambda: worker.health().ready)
    with cluster.producer() as producer:
        paced = _Paced(producer, lambda sent: wait_until(lambda: sent - worker.processed < backlog))
        events = replay(source, cast(Producer, paced), TOPICS.name, rate=rate, **timing._asdict())
    wait_until(lambda: worker.processed >= paced.sent)
    return events


class _Paced:
    """A producer that waits for the worker. It fills one partition, so one model sees all."""

    def __init__(self, producer: Producer, wait: Callable[[int], None]) -> None:
        self._producer, self._wait, self.sent = producer, wait, 0
        self.poll, self.flush = producer.poll, producer.flush

    def produce(self, topic: str, value: bytes, key: str, _partition: int, *rest: Any) -> None:
        self._wait(self.sent)
        self._producer.produce(topic, value, key, 0, *rest)
        self.sent += 1


def _follow(
    cluster: Cluster, sent: Future[int], show: Callable[[Summary], None], stopped: threading.Event
) -> Summary:
    overview = Overview(RECENT_WINDOWS)
    with OverviewFeed(cluster, TOPICS, overview) as feed:
        while not stopped.is_set():
            feed.read(UPDATE_SECONDS)
            summary = overview.summary(time.time())
            done = summary.counts["events"] + summary.counts["dead_letters"]
            if done:
                show(summary)
            if sent.done() and done >= sent.result():
                # Windows are on another topic, and may come just after the last status.
                feed.read(UPDATE_SECONDS / 2)
                break
    return replace(overview.summary(time.time(), whole=True), events_per_second=0)
