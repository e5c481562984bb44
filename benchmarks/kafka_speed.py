"""The speed of the worker, of replay and of start-up on real Kafka, beside their peers.

    python -m benchmarks.kafka_speed [PART ...]

It starts a broker of its own, unless SIRUOS_TEST_BROKER names one. Run it on an idle Linux
machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from benchmarks.kafka_rig import SIRUOS, Rig
from siruos_producers import open_source
from tests.brokers.apache import ApacheKafka

AGRAWAL = "agrawal:minority=0.01"
MILLION = 1_000_000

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


def verdict(what: str, figure: float, unit: str, *, least: float = 0, most: float = 0) -> None:
    met = figure >= least if least else figure <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"=> {what}: {figure:.3g} {unit}; target {target}: {'met' if met else 'MISSED'}")


def against_river(rig: Rig) -> None:
    """Events per CPU second, and macro F1 on the rows that both have scored."""
    leads = []
    for kind, target, streams in RIVER_STREAMS:
        ratios = []
        for source, rows, river_rows in streams:
            schema = open_source(source, limit=1).table().schema
            nominal = [field.name for field in schema if field.type == "string"]
            topic = rig.load(source, rows)
            ours = rig.worker(topic)
            theirs = rig.run("river", topic, *nominal, rows=river_rows)
            ratios.append(theirs["cpu_us"] / ours["cpu_us"])
            our_f1, their_f1 = (rig.macro_f1(r["name"], source, river_rows) for r in (ours, theirs))
            leads.append(100 * (our_f1 - their_f1))
            print(
                f"{source}: worker {ours['cpu_us']:.1f} µs, River {theirs['cpu_us']:.0f} µs, "
                f"{ratios[-1]:.1f} times; F1 of the first {river_rows:,} rows "
                f"{100 * our_f1:.1f} against {100 * their_f1:.1f}"
            )
        verdict(f"{kind} fields", statistics.geometric_mean(ratios), "times River", least=target)
    print(f"=> F1 is higher on {sum(lead > 0 for lead in leads)} of {len(leads)} streams")


def beyond_the_model(rig: Rig) -> None:
    """CPU per event outside the learner, snapshots included, against a loop with no model."""
    ratios = []
    for title, source, rows, classes in (
        ("Agrawal, 9 fields", AGRAWAL, MILLION, 2),
        ("Shuttle, 9 fields", "shuttle", 49_097, 2),
        ("500 fields", rig.table(fields=500, classes=2, rows=20_000), 20_000, 2),
        ("50 fields", rig.table(fields=50, classes=2, rows=100_000), 100_000, 2),
        ("58 classes", rig.table(fields=6, classes=58, rows=50_000), 50_000, 58),
    ):
        topic = rig.load(source, rows)
        ours, bare = rig.worker(topic), rig.run("bare", topic, str(classes))
        beyond = ours["cpu_us"] - ours["model_us"]
        ratios.append(beyond / bare["cpu_us"])
        print(
            f"{title}: model {ours['model_us']:.1f} µs, the rest {beyond:.1f} µs, "
            f"bare loop {bare['cpu_us']:.1f} µs, {ratios[-1]:.2f} times"
        )
    verdict("beyond the model", statistics.geometric_mean(ratios), "times the bare loop", most=1.5)


def latency(rig: Rig) -> None:
    """From an event's produce to a read_committed consumer's receipt, at half of full load."""
    full = rig.worker(rig.load(AGRAWAL, MILLION))["events_per_second"]
    delays = rig.latencies(AGRAWAL, MILLION, rate=full / 2)
    median, high, worst = np.percentile(delays, [50, 99, 100])
    print(f"{full / 2:,.0f} events a second: median {median:.0f} ms, worst {worst:.0f} ms")
    verdict("99th percentile", high, "ms", most=100)


def scaling(rig: Rig) -> None:
    """One worker, with ten times the rows, more partitions, and two threads."""
    for rows, partitions, threads in (
        (MILLION // 10, 1, 1),
        (MILLION, 1, 1),
        (MILLION, 4, 1),
        (MILLION, 4, 2),
        (MILLION, 40, 1),
    ):
        ours = rig.worker(rig.load(AGRAWAL, rows, partitions), threads)
        print(
            f"{rows:,} rows, partitions {partitions}, threads {threads}: "
            f"{ours['events_per_second']:,.0f} events a second, {ours['cpu_us']:.1f} µs, "
            f"peak memory {ours['peak_mb']:.0f} MB"
        )


def replay(rig: Rig) -> None:
    """The whole command, start-up included, against the worker that reads the same events."""
    ratios = []
    for title, source, rows in (
        ("generator", AGRAWAL, MILLION),
        ("CSV of 50 fields", rig.table(fields=50, classes=2, rows=100_000), 100_000),
        ("CSV of 500 fields", rig.table(fields=500, classes=2, rows=20_000), 20_000),
    ):
        topic = rig.load(source, rows)
        sent, taken = rows / topic.seconds, rig.worker(topic)["events_per_second"]
        ratios.append(sent / taken)
        print(f"{title}: replay {sent:,.0f} events a second, worker {taken:,.0f}")
    verdict("slowest replay", min(ratios), "times the worker", least=1)


def start_up(rig: Rig) -> None:
    """Wall time from the start of the command."""
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([*SIRUOS, "--help"], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    verdict("--help", statistics.median(times), "s", most=0.3)
    topic = rig.load(AGRAWAL, 1000)
    with tempfile.TemporaryDirectory() as cache:
        variables = {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (rig.first_prediction(topic, variables) for _ in range(4))
    verdict("first prediction, compiling", cold, "s", most=60)
    verdict("first prediction, cached kernels", statistics.median(warm), "s", most=3)


PARTS: dict[str, Callable[[Rig], None]] = {
    "river": against_river,
    "overhead": beyond_the_model,
    "latency": latency,
    "scaling": scaling,
    "replay": replay,
    "start-up": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--learner", help="in place of the default learner")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        broker = os.environ.get("SIRUOS_TEST_BROKER")
        broker = broker or stack.enter_context(ApacheKafka(heap_mb=1024, long_lived=True)).address
        rig = stack.enter_context(Rig(broker, arguments.learner))
        # The broker compiles its own code as it runs, and the learner may not be compiled yet.
        rig.worker(rig.load("sea", 300_000))
        for name in arguments.parts or PARTS:
            print(f"\n{name}: {PARTS[name].__doc__}")
            PARTS[name](rig)


if __name__ == "__main__":
    main()
