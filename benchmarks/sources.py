"""CPU time per row of the generators, the file readers and replay, beside their peers.

    python -m benchmarks.sources

Replay uses the broker that SIRUOS_TEST_BROKER names, or starts one.
"""

import subprocess
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from pyarrow import csv, parquet
from river import stream
from river.datasets import synth

from siruos_producers import open_source
from siruos_producers.replay import PRODUCER_DEFAULTS, PRODUCER_REQUIRED, replay
from siruos_producers.topics import ensure_topic
from siruos_schemas.clients import Cluster
from tests.brokers.choice import real_broker

ROWS = 500_000
LONG_ROWS = 1_200
CAP_MB = 1_000
REPLAY_TARGET_US = 3
JSON_LINES_TARGET = 1.5
"""Times as fast as pandas."""


def cost(work: Callable[[], object], rows: int = ROWS) -> float:
    """Microseconds of CPU a row, on all threads, in the best of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1e6 * min(times) / rows


def drain(spec: str) -> None:
    deque(open_source(spec, limit=ROWS), maxlen=0)


def generators() -> None:
    peers = {
        "agrawal": synth.Agrawal(perturbation=0.05, seed=0),
        "sea": synth.SEA(noise=0.1, seed=0),
        "random-tree": synth.RandomTree(seed_tree=0, seed_sample=0),
        "asset-negotiation": None,
    }
    for name, peer in peers.items():
        line = f"{name}: {cost(partial(drain, name)):.2f} µs"
        line += f", at 1% {cost(partial(drain, f'{name}:minority=0.01')):.2f}"
        if peer:
            line += f"; River {cost(lambda peer=peer: deque(islice(peer, 20_000), 0), 20_000):.1f}"
        print(line)


def files(folder: Path) -> None:
    table = open_source("agrawal", limit=ROWS).table()
    csv.write_csv(table, folder / "rows.csv")
    parquet.write_table(table, folder / "rows.parquet")
    (folder / "rows.jsonl").write_bytes(b"\n".join(map(orjson.dumps, table.to_pylist())))
    with (folder / "rows.arff").open("w") as file:
        for name, column in zip(table.column_names, table.columns, strict=True):
            values = ",".join(map(str, column.unique()[:20].to_pylist()))
            nominal = column.type == "string" or name == "label"
            print("@attribute", name, f"{{{values}}}" if nominal else "numeric", file=file)
        print("@data", file=file)
        table.to_pandas().to_csv(file, header=False, index=False)
    peers = {
        "csv": {
            "Arrow": csv.read_csv,
            "pandas": pd.read_csv,
            "River": lambda path: deque(stream.iter_csv(path, target="label"), 0),
        },
        "arff": {"River": lambda path: deque(stream.iter_arff(path, target="label"), 0)},
        "jsonl": {"pandas": partial(pd.read_json, lines=True)},
        "parquet": {"Arrow": parquet.read_table},
    }
    for suffix, readers in peers.items():
        path = str(folder / f"rows.{suffix}")
        ours = cost(partial(drain, path))
        theirs = {name: cost(partial(read, path)) for name, read in readers.items()}
        print(f"{suffix}: {ours:.2f} µs; " + ", ".join(f"{k} {v:.2f}" for k, v in theirs.items()))
        if suffix == "jsonl":
            ratio = theirs["pandas"] / ours
            verdict = "met" if ratio >= JSON_LINES_TARGET else "MISSED"
            print(f"=> {ratio:.1f} times pandas' speed, of {JSON_LINES_TARGET}: {verdict}")


def long_rows(folder: Path) -> None:
    """Evaluates a file that is larger than the memory that it may take."""
    random, path = np.random.default_rng(0), folder / "long.jsonl"
    with path.open("wb") as file:
        for x in random.random(LONG_ROWS).tolist():
            row = {"x": x, "text": random.bytes(500_000).hex(), "label": x > 0.8}
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    # The limit counts what is reserved too, and the kernel reports this process's own peak.
    program = f"""
import atexit, re, resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB} << 20,) * 2)
atexit.register(lambda: print(re.search("VmHWM.*", open("/proc/self/status").read())[0]))
from siruos_cli.main import main
main()"""
    done = subprocess.run(
        [sys.executable, "-c", program, "evaluate", str(path)], capture_output=True, text=True
    )
    peak = int(done.stdout.split()[-2]) >> 10
    verdict = "met" if done.returncode == 0 else f"MISSED {done.stderr[-300:]}"
    print(f"{LONG_ROWS:,} rows of 1 MB: a peak of {peak} MB\n=> under {CAP_MB} MB: {verdict}")


def replays(cluster: Cluster) -> None:
    topic, admin = f"sources-{uuid.uuid4().hex[:8]}", cluster.connect()
    ensure_topic(admin, topic, 4)
    producer = cluster.producer(PRODUCER_REQUIRED, PRODUCER_DEFAULTS)
    source = open_source("agrawal:minority=0.01", limit=ROWS)

    def plain_loop() -> None:
        rows = (row for batch in source for row in batch.to_pylist())
        for number, row in enumerate(rows):
            event = {"id": number, "label": row.pop("label"), "features": row}
            while len(producer) > 90_000:
                producer.poll(0.01)
            producer.produce(topic, orjson.dumps(event), str(number))
        producer.flush()

    try:
        ours = cost(partial(replay, source, producer, topic))
        late = cost(partial(replay, source, producer, topic, label_delay=1000))
        print(f"replay: {ours:.2f} µs, with late labels {late:.2f}; a loop {cost(plain_loop):.2f}")
        print(
            f"=> at most {REPLAY_TARGET_US} µs: {'met' if ours <= REPLAY_TARGET_US else 'MISSED'}"
        )
    finally:
        admin.delete_topics([topic])[topic].result()


if __name__ == "__main__":
    generators()
    with tempfile.TemporaryDirectory() as scratch:
        files(Path(scratch))
        long_rows(Path(scratch))
    with real_broker() as address:
        if address is None:
            raise SystemExit(
                "Replay needs Kafka: set SIRUOS_TEST_BROKER, or install Java and Maven."
            )
        replays(Cluster({"bootstrap.servers": address}))
