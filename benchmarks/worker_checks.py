"""What the worker promises, checked at full size on real Kafka with its default timeouts.

    python -m benchmarks.worker_checks [PART ...]

It runs a broker of its own, and exits with 1 if a check fails. `datasets` downloads Covertype and
KDD99, unless they are in SIRUOS_DATA.
"""

import argparse
import csv
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import orjson

from siruos.options import Options
from siruos_schemas.clients import Cluster
from siruos_worker.assignment import Assignment
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.feed import Feed
from siruos_worker.kafka.ranges import read_range
from siruos_worker.observe import logs
from siruos_worker.state.application import Application
from siruos_worker.worker import Worker
from tests.brokers.apache import ApacheKafka
from tests.worker.harness import Kafka, card_events, events, split_label, wait_for
from tests.worker.processes import Process

KAFKA_DEFAULTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000}
"""The test broker would look for a dead worker's transaction sooner than Kafka does."""

MILLION = 1_000_000
NOISY = "random-tree:minority=0.5,noise=0.1"
PATIENCE = 3600
_LEAD = "siruos_worker.kafka.merge.LEAD"


class Bench:
    def __init__(self, broker: ApacheKafka, folder: Path) -> None:
        self.broker, self.folder = broker, folder
        self.kafka = Kafka(Cluster({"bootstrap.servers": broker.address}))
        self.failed = False

    def check(self, passed: object, text: str) -> None:
        print(f"{'ok    ' if passed else 'FAILED'} {text}")
        self.failed |= not passed

    def command(self, *arguments: object) -> list[str]:
        return [sys.executable, "-m", "siruos_cli", *map(str, arguments)]

    def run(self, *arguments: object) -> None:
        subprocess.run(self.command(*arguments), check=True, capture_output=True)

    def replay(self, source: str, topic: str, partitions: int, *more: object) -> int:
        where = ["-b", self.broker.address, "--topic", topic, "--partitions", partitions]
        self.run("replay", source, *where, *more)
        return sum(self.kafka.offsets(topic, number).stop for number in range(partitions))

    @contextmanager
    def worker(self, topic: str, learner: str, *more: object) -> Iterator[Process]:
        options = ["-b", self.broker.address, "--topic", topic, "--learner", learner, *more]
        log = self.folder / f"{time.monotonic_ns()}.log"
        process = Process(log, options, {})
        try:
            yield process
        finally:
            process.kill()

    def done(self, topic: str) -> int:
        return sum(self.kafka.committed(topic, topic))

    def reach(self, topic: str, offsets: float) -> None:
        wait_for(lambda: self.done(topic) >= offsets, f"offset {offsets}", PATIENCE)

    def predict(self, name: str, rows: int) -> None:
        """Wait for about so many predictions. Transaction markers count too."""
        topic, kafka = f"{name}.predictions", self.kafka
        numbers = range(wait_for(lambda: kafka.partitions(topic), topic, PATIENCE))
        wait_for(
            lambda: sum(kafka.offsets(topic, n).stop for n in numbers) >= rows, topic, PATIENCE
        )

    def answered(self, topic: str) -> int:
        outputs = f"{topic}.predictions", f"{topic}.dead-letters"
        return sum(1 for output in outputs for _ in self.kafka.messages(output))

    def model_mb(self, topic: str) -> float:
        place, held = Place(f"{topic}.status", 0), self.kafka.offsets(f"{topic}.status")
        last = [orjson.loads(m.value()) for m in read_range(self.kafka.catalogue, place, held[-1:])]
        return sum(sum(status["model_bytes"].values()) for status in last) / 1e6


def _memory_mb(process: Process) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1000


def _peak_mb(process: Process) -> float:
    """The most memory that a running process has had. Only Linux tells."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def datasets(bench: Bench) -> None:
    """Two workers and four partitions with a restart, and one partition against `evaluate`."""
    for source in ("covertype", "kdd99"):
        rows = bench.replay(source, source, 4)
        for share in (0.5, 1):
            with bench.worker(source, "siruos") as one, bench.worker(source, "siruos") as two:
                wait_for(lambda: one.owned() and two.owned(), "both workers", PATIENCE)
                bench.reach(source, share * rows)
                one.send(signal.SIGTERM)
                two.stop()
                assert one.wait() == 0
            print(f"       {source}: stopped at {bench.done(source):,} of {rows:,}")
        found = bench.kafka.against_unbroken(source, learners=("siruos",), options=Options())
        count = sum(1 for _ in bench.kafka.messages(f"{source}.predictions"))
        bench.check(count == rows and not found.faults, f"{source}: {count:,} predictions, {found}")

        single, file = f"{source}-single", bench.folder / "predictions.csv"
        bench.replay(source, single, 1)
        bench.kafka.work(single, learners=("siruos",))
        bench.run("evaluate", source, "--learner", "siruos", "--predictions", file)
        offline = [row["prediction"] for row in csv.DictReader(file.read_text().splitlines())]
        said = (orjson.loads(m.value()) for m in bench.kafka.messages(f"{single}.predictions"))
        online = ["" if each["prediction"] is None else str(each["prediction"]) for each in said]
        bench.check(online == offline, f"{source}: one partition equals evaluate")
        bench.kafka.delete_all(source)


def cpu(bench: Bench) -> None:
    """The whole command's CPU time, with its start-up and its snapshots."""
    bench.replay("agrawal:minority=0.01", "cpu", 1, "--limit", MILLION)
    before = os.times()
    options = ["--topic", "cpu", "--learner", "siruos", "--until-idle", 0]
    bench.run("worker", "-b", bench.broker.address, *options)
    after = os.times()
    spent = sum(after[2:4]) - sum(before[2:4])
    bench.check(bench.done("cpu") == MILLION and spent <= 20, f"{spent:.1f} µs an event; limit 20")
    bench.kafka.delete_all("cpu")


def takeover(bench: Bench) -> None:
    """From kill -9 inside a transaction, under load, to the successor's first commit."""
    topic, learner = "takeover", "siruos:lam=30,memory_mb=150"
    rows = bench.replay(NOISY, topic, 1, "--limit", 400_000)
    more = bench.command("replay", NOISY, "-b", bench.broker.address, "--topic", topic)
    with bench.worker(topic, learner) as first:
        bench.reach(topic, rows)
        with (
            bench.worker(topic, learner) as second,
            subprocess.Popen([*more, "--rate", "5000"], stderr=subprocess.DEVNULL) as load,
        ):
            wait_for(second.started, "the second worker")
            bench.reach(topic, rows + 150_000)
            size = bench.model_mb(topic)
            first.arm(signal.SIGKILL, "after-offsets")
            first.wait(PATIENCE)
            killed, offset = time.monotonic(), bench.done(topic)
            bench.reach(topic, offset + 1)
            seconds = time.monotonic() - killed
            load.kill()
    bench.check(size >= 100 and seconds <= 13, f"{seconds:.1f} s with {size:.0f} MB; limit 13 s")
    bench.kafka.delete_all(topic)


def levels(bench: Bench) -> None:
    """The worker's memory and the snapshot topic over ten million events, with a 64 MB budget."""
    topic, memory, stored = "levels", [], []
    rows = bench.replay(f"{NOISY},rows={10 * MILLION}", topic, 1)
    with bench.worker(topic, "siruos:memory_mb=64") as worker:
        for millions in range(1, rows // MILLION + 1):
            memory.append(0.0)
            stored.append(0.0)
            while bench.done(topic) < millions * MILLION:
                files = bench.broker.folder.glob(f"data/{topic}.snapshots-0/*.log")
                stored[-1] = max(stored[-1], sum(map(_size, files)) / 1e6)
                memory[-1] = max(memory[-1], _memory_mb(worker))
                time.sleep(0.2)
            print(
                f"       {millions:2} million: model {bench.model_mb(topic):.0f} MB, "
                f"worker {memory[-1]:.0f} MB, snapshot topic {stored[-1]:.0f} MB"
            )
    # The topic's size is a sawtooth, since Kafka deletes whole segments.
    for name, peaks, slack in ("memory", memory, 1.1), ("snapshot topic", stored, 1.3):
        bench.check(max(peaks[5:]) <= slack * max(peaks[:5]), f"the {name} levels off")
    bench.kafka.delete_all(topic)


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def slow_broker(bench: Bench) -> None:
    """Behind a backlog, the broker is suspended for three seconds in every three and a half."""
    topic, broker = "slow", bench.broker.process
    assert broker
    bench.replay("sea:rows=4000000", topic, 4)
    with bench.worker(topic, "naive-bayes") as worker:
        bench.reach(topic, MILLION / 2)
        before, peak, start = _memory_mb(worker), 0.0, bench.done(topic)
        for _ in range(12):
            broker.send_signal(signal.SIGSTOP)
            time.sleep(3)
            peak = max(peak, _memory_mb(worker))
            broker.send_signal(signal.SIGCONT)
            time.sleep(0.5)
        moved = bench.done(topic) - start
    text = f"memory from {before:.0f} to {peak:.0f} MB, while {moved:,} events went through"
    bench.check(moved and peak <= 1.15 * before, text)
    bench.kafka.delete_all(topic)


def labels(bench: Bench) -> None:
    """A backlog of a million events, with labels 50,000 rows late on a second topic."""
    topic, late = "joins", ["--label-topic", "joins-labels"]
    bench.kafka.create("joins-labels", 3)
    bench.replay("agrawal:minority=0.01", topic, 4, "--label-delay", 50_000, *late)
    late += ["--models", "4"]
    for share, step in (0.3, "amid-output"), (0.6, "after-offsets"):
        with bench.worker(topic, "siruos", *late) as worker:
            bench.reach(topic, share * MILLION)
            worker.arm(signal.SIGKILL, step)
            worker.wait(PATIENCE)
    with bench.worker(topic, "siruos", *late, "--until-idle", 1) as worker:
        worker.wait(PATIENCE)
    application = Application(bench.kafka.cluster, topic)
    counts = [application.describe(number)["counts"] for number in range(4)]
    totals = {name: sum(each[name] for each in counts) for name in ("events", "joined")}
    bench.check(set(totals.values()) == {MILLION}, f"{totals}")
    found = bench.kafka.against_unbroken(topic, True, learners=("siruos",), options=Options())
    bench.check(found.expected >= MILLION and not found.faults, f"{found}")
    bench.kafka.delete_all(topic)


def large(bench: Bench) -> None:
    """Ordinary events, then 4,000 of 450 KB that zstd shrinks thousands of times."""
    producer = bench.kafka.cluster.producer({"compression.type": "zstd", "linger.ms": 100})
    text = b'{"amount": 1, "label": "ok", "note": "' + b"x" * 450_000 + b'"}'
    objects = b'{"amount": 1, "label": "ok", "items": [' + b"{}," * 150_000 + b"{}]}"
    for topic, more in ("direct", []), ("merged", ["--label-topic", "merged"]):
        bench.kafka.create(topic, 12)
        bench.kafka.fill(topic, events(0, 20_000))
        bench.kafka.fill(topic, [text] * 3800 + [objects] * 200, producer=producer)
        with bench.worker(topic, "adaptive-siruos", *more) as worker:
            bench.reach(topic, 24_000)
            wait_for(lambda t=topic: bench.answered(t) == 24_000, "every answer", PATIENCE)
            peak = _peak_mb(worker)
        bench.check(peak <= 1000, f"{topic}: {peak:.0f} MB at the peak; limit 1,000")
        bench.kafka.delete_all(topic)


def _fill_backlog(bench: Bench, topic: str, rows: int) -> None:
    for name in (topic, f"{topic}-labels"):
        bench.kafka.create(name, 12)
    for start in range(0, rows, 10_000):
        pairs = [split_label(event) for event in card_events(start, start + 10_000)]
        bench.kafka.fill(topic, [event for event, _ in pairs], by="card")
        bench.kafka.fill(f"{topic}-labels", [label for _, label in pairs[::10]])


def merge(bench: Bench) -> None:
    """The merge alone, on a backlog in 12 partitions with every tenth label on another topic."""
    _fill_backlog(bench, topic := "merge", rows := MILLION)
    for models in (1, 4, 12):
        options = {"name": f"{topic}-{models}", "label_topic": f"{topic}-labels", "models": models}
        with patch.object(Feed, "start", _start_unless_merged), patch(_LEAD, math.inf):
            worker, before = Worker(bench.kafka.config(topic, **options)), time.process_time()
            with patch.object(Assignment, "drained", _merged_all):
                worker.run()
        rate = 1.1 * rows / (time.process_time() - before)
        bench.check(rate >= 200_000, f"{models} models: {rate:,.0f} messages a CPU second")
    bench.kafka.delete_all(topic)


def workers(bench: Bench) -> None:
    """The same backlog through the merge and four models of `rose`, with one worker and two."""
    _fill_backlog(bench, topic := "workers", rows := MILLION)
    for count in (1, 2):
        name, times = f"{topic}-{count}", []
        options = "--name", name, "--label-topic", f"{topic}-labels", "--models", 4
        with ExitStack() as stack:
            for _ in range(count):
                stack.enter_context(bench.worker(topic, "rose", *options))
            for goal in rows // 4, rows:  # By the first, the workers have shared out the models.
                bench.predict(name, goal)
                times.append(time.monotonic())
        print(f"       {count} at once: {0.75 * rows / (times[1] - times[0]):,.0f} events a second")
    bench.kafka.delete_all(topic)


def _start_unless_merged(feed: Feed, place: Place, offset: int, start: Any = Feed.start) -> None:
    start(feed, place, offset)
    if place.topic.endswith(".merged"):
        feed.pause(place)


def _merged_all(assignment: Assignment) -> bool:
    return bool(assignment.merge and not assignment.merge.lag())


def month(bench: Bench) -> None:
    """Ten million events of 30 fields wait for labels. Then a successor restores them."""
    topic, rows, draw = "month", 10 * MILLION, np.random.default_rng(0)
    names = ["id", *(f"x{number}" for number in range(30))]
    bench.kafka.create(topic)
    producer = bench.kafka.cluster.producer({"compression.type": "lz4"})
    for start in range(0, rows, 50_000):
        table = enumerate(draw.normal(0, 100, (50_000, 30)).round(2).tolist(), start)
        batch = (dict(zip(names, [number, *row], strict=True)) for number, row in table)
        bench.kafka.fill(topic, batch, producer=producer)
    with bench.worker(topic, "naive-bayes") as worker:
        bench.reach(topic, 100_000)
        offset, moved, longest = 0, time.monotonic(), 0.0
        while offset < rows:
            if (done := bench.done(topic)) != offset:
                offset, moved = done, time.monotonic()
            longest = max(longest, time.monotonic() - moved)
            time.sleep(0.02)
        peak = _peak_mb(worker)
        worker.stop()
    bench.check(peak <= 2000 and longest <= 1, f"{peak:.0f} MB, longest pause {longest:.2f} s")
    bench.kafka.fill(topic, [{"id": 0, "label": "fraud"}])
    with bench.worker(topic, "naive-bayes") as worker:
        started = time.monotonic()
        bench.reach(topic, rows + 1)
        seconds, peak = time.monotonic() - started, _peak_mb(worker)
        worker.stop()
    joined = Application(bench.kafka.cluster, topic).describe(0)["counts"]["joined"]
    bench.check(peak <= 2000 and joined == 1, f"restored in {seconds:.0f} s within {peak:.0f} MB")
    bench.kafka.delete_all(topic)


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (datasets, cpu, takeover, levels, slow_broker, labels, large, merge, workers, month)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", choices=[*PARTS, []])
    names = parser.parse_args().parts or PARTS
    logs.configure("error")
    sys.stdout.reconfigure(line_buffering=True)
    with (
        ApacheKafka(KAFKA_DEFAULTS, heap_mb=1024, long_lived=True) as broker,
        tempfile.TemporaryDirectory() as folder,
    ):
        bench = Bench(broker, Path(folder))
        # This compiles the kernels, and makes the broker load its coordinators.
        bench.replay("sea", "warm", 1, "--limit", 1000)
        bench.kafka.work("warm", learners=("siruos", "naive-bayes"))
        for name in names:
            print(f"\n{name}: {PARTS[name].__doc__}")
            PARTS[name](bench)
    sys.exit(bench.failed)


if __name__ == "__main__":
    main()
