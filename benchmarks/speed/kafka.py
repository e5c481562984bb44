"""The worker, replay and start-up on real Kafka, beside their peers."""

import random
import subprocess
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator
from statistics import geometric_mean, median

import numpy as np

from benchmarks.scoring import print_row
from benchmarks.speed.clusters import clusters
from benchmarks.speed.figures import Figure
from benchmarks.speed.rig import SIRUOS, Rig, Topic
from siruos_producers import open_source

AGRAWAL = "agrawal:minority=0.01"
MILLION = 1_000_000
TURNS = 3

# Each source has the worker's rows, then River's. Where River is slow it gets fewer, which
# keeps its trees small.
RIVER_STREAMS = (
    ("numeric", 4, [("sea:minority=0.05", 100_000, 100_000), ("shuttle", 49_097, 49_097)]),
    (
        "categorical",
        30,
        [(AGRAWAL, MILLION, 20_000), ("random-tree:minority=0.05", 100_000, 20_000)],
    ),
)


def against_river(rig: Rig) -> Iterator[Figure]:
    """CPU per event, and macro F1 on the rows that both have scored."""
    print_row("Stream", "Worker, µs", "River, µs", "Rows compared", "Worker's F1", "River's")
    leads = []
    for kind, target, streams in RIVER_STREAMS:
        ratios = []
        for source, rows, river_rows in streams:
            schema = open_source(source, limit=1, download=False).table().schema
            nominal = [field.name for field in schema if field.type == "string"]
            topic = rig.load(source, rows)
            start = topic._replace(rows=river_rows, messages=river_rows)
            runs = rig.worker(topic), rig.run("river", start, nominal=nominal)
            ours, theirs = (run.cpu_us for run in runs)
            scores = [100 * rig.macro_f1(run.name, source, river_rows) for run in runs]
            ratios.append(theirs / ours)
            leads.append(scores[0] - scores[1])
            print_row(f"`{source}`", ours, theirs, f"{river_rows:,}", *scores)
        what = f"The worker's events per CPU second against River, {kind} fields"
        yield Figure(what, geometric_mean(ratios), "times", least=target)
    higher = sum(lead > 0 for lead in leads)
    yield Figure("Streams on which its F1 is higher", higher, f"of {len(leads)}", least=len(leads))


def _beyond(rig: Rig, title: str, topic: Topic, classes: int = 2) -> float:
    costs = []
    for turn in range(TURNS):
        ours, peer = rig.worker(topic, turn=turn), rig.run("bare", topic, turn, classes=classes)
        model = ours.parts_us["Learner"] + ours.parts_us["Boosting"]
        costs.append((model, ours.cpu_us - model, peer.cpu_us))
    model, beyond, bare = np.median(costs, axis=0)
    print_row(title, model, beyond, bare, f"{beyond / bare:.2f}")
    return beyond / bare


def beyond_the_model(rig: Rig) -> Iterator[Figure]:
    """CPU per event outside the learner, snapshots included, against a bare loop. Medians of 3."""
    print_row("Stream", "Model, µs", "The rest, µs", "Bare loop, µs", "Ratio")
    ratios = [
        _beyond(rig, title, rig.load(source, rows), classes)
        for title, source, rows, classes in (
            ("Agrawal, 9 fields", AGRAWAL, MILLION, 2),
            ("Shuttle, 9 fields", "shuttle", 49_097, 2),
            ("50 fields", clusters(fields=50, classes=2, rows=100_000), 100_000, 2),
            ("500 fields", clusters(fields=500, classes=2, rows=20_000), 20_000, 2),
            ("58 classes", clusters(fields=6, classes=58, rows=50_000), 50_000, 58),
        )
    ]
    what = "The worker's cost beyond the model"
    yield Figure(what, geometric_mean(ratios), "times a bare loop", most=1.5)
    ratio = _beyond(rig, "Label topic, mixed shapes", rig.send(mixed_messages(300_000)))
    what = "The same with a label topic, text ids and mixed shapes"
    yield Figure(what, ratio, "times a bare loop", most=2.5)


def mixed_messages(rows: int, delay: int = 5_000) -> Iterator[dict]:
    """Agrawal's rows under UUIDs, each without up to two fields, and their labels later."""
    source, rng, waiting = open_source(AGRAWAL, limit=rows), random.Random(0), deque()
    for batch in source:
        for event in batch.to_pylist():
            id_ = str(uuid.UUID(int=rng.getrandbits(128)))
            waiting.append({"id": id_, "label": event.pop(source.target)})
            for name in rng.sample(list(event), rng.randrange(3)):
                del event[name]
            yield {"id": id_, **event}
            if len(waiting) > delay:
                yield waiting.popleft()
    yield from waiting


def latency(rig: Rig) -> Iterator[Figure]:
    """From an event's produce to a read_committed consumer's receipt, at half of full load."""
    full = rig.worker(rig.load(AGRAWAL, MILLION)).events_per_second
    delays = rig.latencies(AGRAWAL, MILLION, rate=full / 2)
    middle, high, worst = np.percentile(delays, [50, 99, 100])
    print(f"{full / 2:,.0f} events a second: median {middle:.0f} ms, worst {worst:.0f} ms")
    yield Figure("Produce to committed prediction, 99th percentile", high, "ms", most=50)


def retraining(rig: Rig) -> Iterator[Figure]:
    """The same at 5,000 events a second, with boosted trees and without."""
    with_trees, without = (
        np.percentile(rig.latencies(AGRAWAL, 200_000, 5000, f"adaptive-siruos:boosting={on}"), 99)
        for on in ("true", "false")
    )
    print(f"99th percentile: {with_trees:.0f} ms with boosted trees, {without:.0f} ms without")
    yield Figure("What retraining does to that", with_trees / without, "times", most=1.5)


def partitions(rig: Rig) -> Iterator[Figure]:
    """One worker, with ten times the rows, ten times the partitions, and two threads."""
    print_row("Learner", "Rows", "Partitions", "Threads", "Events a second", "CPU, µs", "Peak MB")

    def rate(rows: int, count: int, threads: int, *learner: str) -> float:
        ours = rig.worker(rig.load(AGRAWAL, rows, count), threads, *learner)
        speed, name = ours.events_per_second, f"`{learner[0]}`" if learner else "Default"
        costs = f"{speed:,.0f}", ours.cpu_us, round(ours.peak_mb)
        print_row(name, f"{rows:,}", count, threads, *costs)
        return speed

    short, long = rate(MILLION // 10, 1, 1), rate(MILLION, 1, 1)
    few, many = rate(MILLION, 4, 1), rate(MILLION, 40, 1)
    yield Figure("The worker with ten times the rows", 10 * short / long, "times the time")
    yield Figure("The worker with ten times the partitions", few / many, "times the time")
    what = "The worker on four partitions with `--threads 2`"
    yield Figure(f"{what}, default learner", rate(MILLION, 4, 2) / few, "times one thread")
    one, two = (rate(MILLION // 2, 4, threads, "arf") for threads in (1, 2))
    yield Figure(f"{what}, `arf`", two / one, "times one thread")


def replay(rig: Rig) -> Iterator[Figure]:
    """Events a second of `siruos replay`, and of the worker that reads the same events."""
    print_row("Source", "Whole command", "While sending", "Worker")
    whole, sending = [], []
    for title, source, rows in (
        ("Agrawal generator", AGRAWAL, MILLION),
        ("CSV of 50 fields", clusters(fields=50, classes=2, rows=100_000), 100_000),
        ("CSV of 500 fields", clusters(fields=500, classes=2, rows=20_000), 20_000),
    ):
        topic = rig.load(source, rows)
        taken = rig.worker(topic).events_per_second
        rates = rows / topic.seconds, rows / topic.sending_seconds, taken
        whole.append(rates[0] / taken)
        sending.append(rates[1] / taken)
        print_row(title, *(f"{rate:,.0f}" for rate in rates))
    yield Figure("The slowest `replay`, while sending", min(sending), "times the worker", least=1)
    what = "The same with its start-up and first pass over the file"
    yield Figure(what, min(whole), "times the worker", least=1)


def start_up(rig: Rig) -> Iterator[Figure]:
    """Wall time from the start of the command."""
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([*SIRUOS, "--help"], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    yield Figure("`siruos --help`", median(times), "s", most=0.3)
    topic = rig.load(AGRAWAL, 1000)
    with tempfile.TemporaryDirectory() as cache:
        variables = {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (rig.first_prediction(topic, variables) for _ in range(4))
    yield Figure("First prediction, with cached kernels", median(warm), "s", most=3)
    yield Figure("First prediction, compiling them", cold, "s", most=60)
