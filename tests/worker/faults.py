"""Break workers and their broker under load, then compare their output with an unbroken run."""

import operator
import random
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from siruos.options import Options
from siruos_worker.state.application import Application
from siruos_worker.state.changes import Change
from tests.brokers.apache import ApacheKafka
from tests.brokers.replicated import ReplicatedKafka
from tests.worker.harness import (
    LEARNER,
    Kafka,
    card_events,
    split_label,
    wait_for,
)
from tests.worker.launcher import COMMIT_STEPS, RESTORE_STEPS, SNAPSHOT_STEPS
from tests.worker.processes import QUICK_FAILOVER, Process
from tests.worker.unbroken import Differences

PARTITIONS = 4
WINDOW = 500
LABEL_WAIT = 5.0
BURST_SECONDS = 0.25


class Fault(NamedTuple):
    kind: str
    step: str = ""


EVERY_FAULT = (
    *(Fault("kill", step) for step in (*COMMIT_STEPS, *SNAPSHOT_STEPS, *RESTORE_STEPS)),
    *(Fault("freeze", step) for step in (*COMMIT_STEPS, *SNAPSHOT_STEPS, *RESTORE_STEPS)),
    *(Fault(kind) for kind in ("join", "leave") * 3),
    *(Fault(kind) for kind in ("restart-broker", "kill-broker")),
)


def schedule(count: int, seed: int) -> list[Fault]:
    """Every fault in a random order, again and again."""
    draw, faults = random.Random(seed), []
    while len(faults) < count:
        faults += draw.sample(EVERY_FAULT, len(EVERY_FAULT))
    return faults[:count]


@dataclass
class Trial:
    """Half of the events carry their label, the rest get it late, and some messages are junk.

    Events name cards and terminals. With a label topic, some labels are wrong at first.
    """

    kafka: Kafka
    topic: str
    folder: Path
    broker: ApacheKafka | ReplicatedKafka | None = None
    label_topic: bool = False
    models: int | None = None
    positives: bool = False
    """Only fraud is reported, and always late."""
    changes: bool = False
    """A change, such as a rollback, is asked for as each fault begins."""
    learners: tuple[str, ...] = (LEARNER,)
    rate: int = 1000
    snapshot_every: float = 1
    seed: int = 0
    env: Mapping[str, str] = field(default_factory=dict)
    say: Callable[[str], None] = print

    def __post_init__(self) -> None:
        self.events = 0
        self._draw = random.Random(self.seed)
        self._workers: list[Process] = []
        self._started = 0
        self._models = self.models or (1 if self.label_topic else PARTITIONS)
        self._labels = f"{self.topic}-labels" if self.label_topic else self.topic
        self._log = f"{self.topic}.merged" if self.label_topic or self.models else self.topic

    def run(self, faults: Iterable[Fault], min_events: int = 0) -> Differences:
        self.kafka.create(self.topic, PARTITIONS)
        if self.label_topic:
            self.kafka.create(self._labels, PARTITIONS - 1)
        done = threading.Event()
        feeder = threading.Thread(target=self._feed, args=(done, min_events), daemon=True)
        feeder.start()
        try:
            self._join()
            self._join()
            self._await_progress()
            for number, fault in enumerate(faults, 1):
                if self.changes:
                    self._change(number)
                getattr(self, f"_{fault.kind.replace('-', '_')}")(*filter(None, [fault.step]))
                # Now and then the next fault comes before the group has recovered.
                if self._draw.random() < 0.75:
                    self._await_progress()
                self.say(f"Fault {number}: {fault.kind} {fault.step}, at {self.events:,} events")
            self._await_progress()
            done.set()
            feeder.join()
            self._await_progress(to_the_end=True)
            for worker in self._workers:
                worker.stop()
        finally:
            done.set()
            for worker in self._workers:
                worker.kill()
        options = Options(window=WINDOW, label_wait=LABEL_WAIT, default_label=self._default)
        settings = {"learners": self.learners, "options": options, "models": self.models}
        return self.kafka.against_unbroken(self.topic, self.label_topic, **settings)

    @property
    def _default(self) -> str | None:
        return "ok" if self.positives else None

    def _change(self, number: int) -> None:
        learner, now = self.learners[0].partition(":")[0], time.time()
        kinds = [
            Change(kind="keep", name="good", timestamp=now),
            Change(kind="set", name=learner, settings={"alert_share": "0.05"}, timestamp=now),
            Change(kind="rollback", name="good", timestamp=now),
            Change(kind="pause", timestamp=now),
            Change(kind="resume", timestamp=now),
            Change(kind="champion", name=learner, auto=True, timestamp=now),
            Change(kind="forget", name="good", timestamp=now),
        ]
        change = kinds[(number - 1) % len(kinds)]
        self._await(lambda: Application(self.kafka.cluster, self.topic).change(change), "a change")

    def _feed(self, done: threading.Event, min_events: int) -> None:
        late: deque[dict[str, Any]] = deque()
        step = round(self.rate * BURST_SECONDS)
        # Without a label topic, a label has its event's key.
        by = "card" if self.label_topic else "id"
        while not done.is_set() or self.events < min_events:
            started, batch, wrong = time.monotonic(), [], []
            for event in card_events(self.events, self.events + step):
                if event["id"] % 2 or self.positives:
                    event, label = split_label(event)
                    late.append(label)
                    if self.label_topic and label["label"] == "fraud" and event["id"] % 3 == 0:
                        wrong.append(label | {"label": "ok"})
                batch += [event, b"junk"] if event["id"] % 5000 == 0 else [event]
            self.kafka.fill(self.topic, batch, by=by)
            due = [late.popleft() for _ in range(len(late) - self.rate)]
            self.kafka.fill(self._labels, wrong + [x for x in due if x["label"] != self._default])
            self.events += step
            done.wait(BURST_SECONDS - (time.monotonic() - started))

    def _join(self) -> Process:
        if len(self._workers) == PARTITIONS - 1:
            self._leave()
        arguments = ["-b", self.kafka.cluster.servers, "--topic", self.topic, "--window", WINDOW]
        arguments += ["--snapshot-every", self.snapshot_every]
        arguments += [part for learner in self.learners for part in ("--learner", learner)]
        arguments += ["--label-wait", LABEL_WAIT]
        if self.positives:
            arguments += ["--default-label", self._default]
        if self.label_topic:
            arguments += ["--label-topic", self._labels]
        if self.models:
            arguments += ["--models", self.models]
        self._started += 1
        log = self.folder / f"{self.topic}-{self._started}.log"
        self._workers.append(Process(log, arguments, QUICK_FAILOVER | dict(self.env)))
        return self._workers[-1]

    def _leave(self) -> None:
        victim = self._pick()
        victim.stop()
        self._replace(victim)

    def _kill(self, step: str) -> None:
        victim = self._strike(signal.SIGKILL, step)
        victim.wait()
        self._replace(victim)

    def _freeze(self, step: str) -> None:
        """Stop a worker until others have published for its partitions, then let it go on."""
        victim = self._strike(signal.SIGSTOP, step)
        others = [worker for worker in self._workers if worker is not victim]
        self._await(lambda: sum(len(w.owned()) for w in others) >= self._models, "the takeover")
        self._await_progress()
        losses = victim.losses()
        victim.send(signal.SIGCONT)
        self._await(lambda: victim.losses() > losses, "the zombie to notice")

    def _restart_broker(self, kill: bool = False) -> None:
        assert self.broker
        # A worker that finds no broker at its start exits, as it should.
        self._await(lambda: all(worker.started() for worker in self._workers), "the workers")
        self.broker.restart(kill=kill)

    def _kill_broker(self) -> None:
        self._restart_broker(kill=True)

    def _strike(self, fault: signal.Signals, step: str) -> Process:
        victim = self._join() if step in RESTORE_STEPS else self._pick()
        before = victim.struck()
        victim.arm(fault, step)

        def struck() -> bool:
            return victim.struck() > before

        if self._models < len(self._workers):
            # A newcomer gets no model until the others leave. Nor does one whose session has ended.
            self._await(victim.started, "the newcomer")
            self._await(lambda: struck() or not victim.owned(), f"the step {step}", dying=victim)
            if not struck():
                for other in [each for each in self._workers if each is not victim]:
                    other.stop()
                    self._workers.remove(other)
                self._await(struck, f"the step {step}", dying=victim)
                self._join()
        self._await(struck, f"the step {step}", dying=victim)
        return victim

    def _pick(self) -> Process:
        return self._draw.choice(
            self._await(lambda: [w for w in self._workers if w.owned()], "a busy worker")
        )

    def _replace(self, gone: Process) -> None:
        gone.kill()
        self._workers.remove(gone)
        if len(self._workers) < 2:
            self._join()

    def _await_progress(self, to_the_end: bool = False) -> None:
        """Wait until every partition is published past its present end, or else just up to it."""
        self._await(lambda: self.kafka.partitions(self._log), "the topics")
        sources = {self.topic, self._labels} - {self._log} if to_the_end else ()
        for topic in (*sources, self._log):
            ends = self._await(lambda t=topic: self._ends(t), "the ends of the partitions")

            def passed(topic: str = topic, ends: list[int] = ends) -> bool:
                committed = self.kafka.committed(self.topic, topic)
                return all(map(operator.ge if to_the_end else operator.gt, committed, ends))

            self._await(passed, f"every partition of {topic} to advance")

    def _ends(self, topic: str) -> list[int]:
        return [self.kafka.offsets(topic, n).stop for n in range(self.kafka.partitions(topic))]

    def _await(self, condition: Callable[[], Any], what: str, dying: Process | None = None) -> Any:
        def check() -> Any:
            for worker in self._workers:
                killed = worker is dying and worker.exit_code == -signal.SIGKILL
                if not killed and worker.exit_code is not None:
                    log = worker.log.read_text()[-3000:]
                    raise AssertionError(f"A worker exited with {worker.exit_code}:\n{log}")
            with suppress(KafkaException):
                return condition()

        return wait_for(check, what, 300)
