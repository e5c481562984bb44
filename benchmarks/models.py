"""What partitions, and several models with their shares of the cards, lose against `evaluate`.

    python -m benchmarks.models [--kafka] [--models N ...] [--by-id] [STREAM ...]

With `--kafka`, the commands replay each stream into 12 partitions and work through that backlog,
on a broker of its own. Without it, the models run in this process.
"""

import argparse
import subprocess
import sys
import uuid
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from benchmarks.entities import STREAMS, Stream, default_learner
from siruos.options import Options
from siruos.pipeline.core import Pipeline
from siruos.storage.saved import build_learners
from siruos_producers.datasets.download import data_folder
from siruos_schemas.clients import Cluster
from siruos_worker.state.application import Application
from tests.brokers.choice import real_broker
from tests.pipeline.peers import run_peers
from tests.worker.harness import Kafka

PARTITIONS = 12
ONE_MODEL, SEVERAL = 0.98, 0.95
"""The least shares of `evaluate`'s average precision."""

Runs = Iterator[tuple[int, Any, str]]
"""A number of models, their score for each event, and a remark."""


def in_process(stream: Stream, counts: list[int], by_id: bool) -> Runs:
    table = stream.table.drop_columns(stream.table.column_names[-1:])
    table = table.set_column(0, table.column_names[0], [stream.times])
    keys = range(len(table)) if by_id else table[stream.ids[0]].to_pylist()
    hashes = [zlib.crc32(str(key).encode()) for key in keys]
    log, told, labels = [], 0, stream.labels.tolist()
    for row, (event, known) in enumerate(
        zip(table.to_pylist(), stream.known.tolist(), strict=True)
    ):
        log += [(hashes[late], {"id": late, "label": labels[late]}) for late in range(told, known)]
        log.append((hashes[row], event | {"id": row}))
        told = known
    options = Options(time_field=table.column_names[0], label_wait=30 * 86_400)
    for models in counts:
        for peers in dict.fromkeys([models - 1, 0]):
            pipelines = [
                Pipeline(build_learners([], 0), options, peers=peers, explain=False)
                for _ in range(models)
            ]
            scores = np.zeros(len(table))
            for outputs in run_peers(pipelines, [(key % models, one) for key, one in log]):
                for scored in (one for out in outputs for one in out.scored if 1 in one.classes):
                    (said,) = scored.predictions.values()
                    scores[scored.ids] = said.probabilities[:, scored.classes.index(1)]
            yield models, scores, "sharing rare rows" if peers else "sharing nothing"


def through_kafka(stream: Stream, counts: list[int], by_id: bool) -> Runs:
    with real_broker() as address:
        if address is None:
            sys.exit("--kafka needs Java 17 or later and Maven, or Docker.")
        kafka, topic = Kafka(Cluster({"bootstrap.servers": address})), uuid.uuid4().hex
        where = ["-b", address, "--topic", topic, "--label-topic", f"{topic}-labels"]
        source = data_folder() / "entities" / stream.file if stream.file else stream.name
        layout = ["--partitions", PARTITIONS, *([] if by_id else ["--key", stream.ids[0]])]
        _siruos("replay", source, *where, *layout, "--label-delay", f"{stream.delay.days}d")
        for models in counts:
            name, more = f"{topic}-{models}", ["--models", models] if models > 1 else []
            _siruos("worker", *where, "--name", name, *more, "--until-idle", 1)
            scores = np.full(len(stream.table), np.nan)
            for message in kafka.messages(f"{name}.predictions"):
                said = orjson.loads(message.value())
                scores[said["id"]] = said["probabilities"].get("1", 0)
            application = Application(kafka.cluster, name)
            joined = sum(application.describe(n)["counts"]["joined"] for n in range(models))
            yield models, scores, f"{joined:,} of {len(scores):,} labels joined"
        kafka.delete_all(topic)


def _siruos(*arguments: object) -> None:
    command = [sys.executable, "-m", "siruos_cli", *map(str, arguments)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        sys.exit(done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("streams", nargs="*", metavar="STREAM", default=["handbook", "sparkov"])
    parser.add_argument("--kafka", action="store_true")
    parser.add_argument("--models", type=int, nargs="+", metavar="N", default=[1, 4, 12])
    parser.add_argument("--by-id", action="store_true", help="Key events by id, not by card.")
    given = parser.parse_args()
    run = through_kafka if given.kafka else in_process
    for stream in (one for one in STREAMS if one.name in given.streams):
        whole, half = default_learner(stream, stream.table), len(stream.table) // 2
        print(f"{stream.name}, evaluate: {whole:.3f}", flush=True)
        for models, scores, remark in run(stream, given.models, given.by_id):
            found, ratio = (
                stream.precision(scores),
                scores[half:].mean() / stream.labels[half:].mean(),
            )
            print(
                f"{stream.name}, --models {models}: {found:.3f}, {found / whole:.1%} of that "
                f"(target {ONE_MODEL if models == 1 else SEVERAL:.0%}); "
                f"probabilities {ratio:.2f} times the rate; {remark}",
                flush=True,
            )


if __name__ == "__main__":
    main()
