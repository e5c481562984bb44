"""Every speed target, with its peer in the same run. It ends with a table of figures and targets.

    python -m benchmarks.speed [PART ...]

It needs Linux, Java 17, Maven, two idle cores, and the data in SIRUOS_DATA. It fetches MOA and
Kafka, and starts a broker of its own unless SIRUOS_TEST_BROKER names one.
"""

import argparse
import os
import sys
from contextlib import ExitStack

from benchmarks.scoring import print_row
from benchmarks.speed import cards, interfaces, java, kafka, offline
from benchmarks.speed.rig import Rig
from tests.brokers.apache import ApacheKafka

OFFLINE = {
    "java": java.speed,
    "memory": java.memory,
    "handbook": cards.handbook,
    "one-row": offline.one_row,
    "growth": offline.growth,
}
ON_KAFKA = {
    "river": kafka.against_river,
    "overhead": kafka.beyond_the_model,
    "interfaces": interfaces.interfaces,
    "latency": kafka.latency,
    "retraining": kafka.retraining,
    "partitions": kafka.partitions,
    "replay": kafka.replay,
    "start-up": kafka.start_up,
}
PARTS = OFFLINE | ON_KAFKA


def open_rig(stack: ExitStack) -> Rig:
    broker = os.environ.get("SIRUOS_TEST_BROKER")
    broker = broker or stack.enter_context(ApacheKafka(heap_mb=1024, long_lived=True)).address
    rig = stack.enter_context(Rig(broker))
    # The broker compiles its own code as it runs, and the learner may not be compiled yet.
    rig.latencies("sea", 1_000_000, rate=30_000)
    return rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    figures, rig = [], None
    with ExitStack() as stack:
        for name in parts:
            print(f"\n{name}: {PARTS[name].__doc__}")
            if name in ON_KAFKA:
                rig = rig or open_rig(stack)
            figures += PARTS[name](rig) if name in ON_KAFKA else PARTS[name]()
    print()
    print_row("What", "Measured", "Target")
    for figure in figures:
        print_row(*figure.cells())


if __name__ == "__main__":
    main()
