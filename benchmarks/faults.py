"""The long fault trial: kills, freezes, joins, leaves and broker restarts under load.

    python -m benchmarks.faults [--faults 200] [--seed 0] [--label-topic] [--models N] ...

It runs brokers of its own, and exits with 1 unless the output equals an unbroken run's.
"""

import argparse
import logging
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from siruos_schemas.clients import Cluster
from siruos_worker.observe import logs
from tests.brokers.apache import ApacheKafka
from tests.brokers.replicated import ReplicatedKafka
from tests.worker.faults import Trial, schedule
from tests.worker.harness import Kafka


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--events", type=int, default=5_000_000, help="the least number")
    parser.add_argument("--rate", type=int, default=5000, help="events a second")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learner", default="adaptive-siruos:trees=4,young_trees=2")
    parser.add_argument("--label-topic", action="store_true", help="merge labels from a topic")
    parser.add_argument("--models", type=int, help="merge the partitions into so many logs")
    parser.add_argument("--positives", action="store_true", help="report only fraud")
    parser.add_argument("--changes", action="store_true", help="ask for a change at each fault")
    parser.add_argument("--replicated", action="store_true", help="on three brokers")
    parser.add_argument("--without", choices=["fencing", "replay"], help="see the trial fail")
    arguments = parser.parse_args()
    logs.configure("error")
    logging.getLogger("kafka").disabled = True
    sys.stdout.reconfigure(line_buffering=True)

    faults, started = schedule(arguments.faults, arguments.seed), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="siruos-faults-"))
    print(f"The logs are in {folder}")
    with (ReplicatedKafka if arguments.replicated else ApacheKafka)({}, heap_mb=768) as broker:
        trial = Trial(
            Kafka(Cluster({"bootstrap.servers": broker.address})),
            "events",
            folder,
            broker,
            label_topic=arguments.label_topic,
            models=arguments.models,
            positives=arguments.positives,
            changes=arguments.changes,
            learners=(arguments.learner,),
            rate=arguments.rate,
            seed=arguments.seed,
            env={"SABOTAGE": arguments.without or ""},
        )
        try:
            found = trial.run(faults, arguments.events)
        finally:
            for number, log in enumerate(broker.logs):
                shutil.copy(log, folder / f"broker-{number}.log")
    kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(f.kind for f in faults).most_common())
    print(f"{len(faults)} faults ({kinds}) in {(time.monotonic() - started) / 60:.0f} minutes")
    print(
        f"{trial.events:,} events, {found.expected:,} messages expected: {found.lost} lost, "
        f"{found.repeated} repeated, {found.different} different"
    )
    sys.exit(1 if found.faults else 0)


if __name__ == "__main__":
    main()
