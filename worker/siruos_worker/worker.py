"""A worker as its caller sees it: run it, stop it, and ask how it is."""

import gc
import sys
import time
from concurrent.futures import Future, wait
from threading import Event, Thread
from traceback import extract_stack
from typing import NamedTuple

import structlog

from siruos.errors import SiruosError
from siruos_schemas.messages import Metrics, Status
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.errors import in_background
from siruos_worker.loop import Loop

log = structlog.get_logger()

STOP_SECONDS = 25
"""Under the 30 seconds that Kubernetes allows by default."""


class Health(NamedTuple):
    live: bool
    ready: bool
    reason: str = ""


class Worker:
    """Making one checks the settings and creates the topics. Any thread may call its methods."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._stop = Event()
        self._loop = Loop(config, self._stop)
        self.running = False
        """False until the learners are compiled. Until then, there is nothing to commit."""

    def run(self) -> None:
        """Work until stopped or idle, then commit, snapshot and leave the group.

        The loop has a thread of its own, and this one is its watchdog, because a call into
        librdkafka can hang and cannot be interrupted.
        """
        config, loop = self._config, self._loop
        log.info("Preparing the learners", topic=config.topic, name=config.topics.name)
        loop.compile()
        # A batch makes thousands of short-lived objects and no cycles. Collections would stop
        # the loop to walk through everything that Numba and River have loaded.
        gc.freeze()
        gc.set_threshold(50_000)
        # The loop lets go of the interpreter dozens of times a batch. A thread that imports or
        # trains would keep it for 5 ms each time.
        sys.setswitchinterval(0.0005)
        loop.heartbeat, self.running = time.monotonic(), True
        try:
            self._watch(*in_background(loop.run, "siruos-loop"))
        finally:
            self._stop.set()
            gc.unfreeze()  # Or this worker's Kafka clients would outlive it, with their threads.
        log.info("Stopped", messages=loop.processed)

    def stop(self) -> None:
        self._stop.set()

    @property
    def processed(self) -> int:
        """The input messages whose output this worker has committed."""
        return self._loop.processed

    def statuses(self) -> list[Status]:
        return self._loop.reporter.statuses

    def scores(self) -> list[Metrics]:
        """The last closed window of each partition and learner."""
        return self._loop.reporter.scores

    def health(self) -> Health:
        """Live unless something has been stuck for `stall_after`. Ready while it publishes."""
        loop, limit = self._loop, time.monotonic() - self._config.stall_after
        if not self.running:
            return Health(True, False, "Preparing the learners.")
        if loop.heartbeat < limit:
            return Health(False, False, "The worker's loop is stuck.")
        states = {status.state: status.partition for status in self.statuses()}
        if "stalled" in states:
            return Health(False, False, f"Partition {states['stalled']} is stalled.")
        if troubles := loop.troubles:
            task, (since, cause) = min(troubles.items(), key=lambda item: item[1])
            return Health(since > limit, False, f"Cannot {task}. Kafka answered {cause}")
        if self._stop.is_set():
            return Health(True, False, "Stopping.")
        if "restoring" in states or not loop.assignment.settled:
            return Health(True, False, "Joining the group or restoring a partition.")
        return Health(True, True)

    def _watch(self, outcome: Future[None], thread: Thread) -> None:
        patience, stop_by = self._config.give_up_after, None
        unheard, heartbeat = 0.0, self._loop.heartbeat
        while not wait([outcome], timeout=0.2).done:
            # Ticks are counted, not clock time, so that a suspended process is not taken for hung.
            unheard = unheard + 0.2 if heartbeat == self._loop.heartbeat else 0.0
            heartbeat = self._loop.heartbeat
            if unheard > patience:
                (call,) = extract_stack(sys._current_frames().get(thread.ident or 0), 1)
                raise SiruosError(
                    f"The worker was stuck for {patience:g} seconds, most likely on Kafka, at "
                    f"`{call.line}`. "
                    "Nothing is lost: start it again."
                )
            if self._stop.is_set():
                stop_by = stop_by or time.monotonic() + STOP_SECONDS
                if time.monotonic() > stop_by:
                    raise SiruosError(
                        f"The worker could not commit and snapshot within {STOP_SECONDS} seconds. "
                        "Nothing is lost: the next one resumes from the last commit."
                    )
        outcome.result()
