"""The consumers that the rig times, each in a process of its own.

Each reads so many messages of its topics, writes NAME.predictions, and prints its cost as JSON.
Imports and compilation are not counted. Joining the group is, and so is the worker's last snapshot.
"""

import json
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson
from confluent_kafka import Consumer, Message, Producer


def _batches(broker: str, topics: list[str], name: str, rows: int) -> Iterator[list[Message]]:
    settings = {"group.id": name, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    with Consumer({"bootstrap.servers": broker, **settings}) as consumer:
        consumer.subscribe(topics)
        while rows > 0:
            batch = consumer.consume(min(rows, 2000), 0.1)
            rows -= len(batch)
            yield batch


def _producer(broker: str) -> Producer:
    settings = {"linger.ms": 20, "compression.type": "lz4", "queue.buffering.max.messages": 0}
    return Producer({"bootstrap.servers": broker, **settings})


def bare(broker: str, topics: list[str], name: str, rows: int, classes: int) -> Callable[[], dict]:
    """Consume, parse, serialise a prediction and produce it, with no model and no transaction."""
    names = [str(number) for number in range(classes)]
    # Made beforehand and varied, so that they cost what real ones do to print and to compress.
    shares = [{name: random.random() for name in names} for _ in range(4096)]

    def run() -> dict:
        producer, output = _producer(broker), f"{name}.predictions"
        for batch in _batches(broker, topics, name, rows):
            for message in batch:
                event = orjson.loads(message.value())
                if len(event) == 2:  # A late label.
                    continue
                offset = message.offset()
                prediction = {
                    "id": event["id"],
                    "partition": message.partition(),
                    "offset": offset,
                    "learner": "bare",
                    "prediction": 0,
                    "probabilities": shares[offset % 4096],
                }
                producer.produce(output, orjson.dumps(prediction), message.key())
            producer.poll(0)
        producer.flush()
        return {}

    return run


def river(
    broker: str, topics: list[str], name: str, rows: int, nominal: list[str]
) -> Callable[[], dict]:
    """The same loop around River's adaptive random forest of 10 trees."""
    from river.forest import ARFClassifier

    def run() -> dict:
        model = ARFClassifier(n_models=10, nominal_attributes=nominal or None, seed=0)
        producer, output = _producer(broker), f"{name}.predictions"
        for batch in _batches(broker, topics, name, rows):
            for message in batch:
                event = orjson.loads(message.value())
                shares = model.predict_proba_one(event["features"])
                prediction = {
                    "id": event["id"],
                    "prediction": max(shares, key=shares.get, default=None),
                    "probabilities": {str(label): share for label, share in shares.items()},
                }
                producer.produce(output, orjson.dumps(prediction), message.key())
                model.learn_one(event["features"], event["label"])
            producer.poll(0)
        producer.flush()
        return {}

    return run


def worker(
    broker: str, topics: list[str], name: str, rows: int, options: dict, **settings: object
) -> Callable[[], dict]:
    """The worker as the command builds it, with a stopwatch around its parts."""
    from benchmarks.speed.stopwatch import stopwatch
    from siruos.options import Options
    from siruos_schemas.clients import Cluster
    from siruos_worker.config import WorkerConfig
    from siruos_worker.loop import Loop
    from siruos_worker.observe import logs
    from siruos_worker.state.models import Models
    from siruos_worker.worker import Worker

    logs.configure("error")
    config = WorkerConfig(
        cluster=Cluster({"bootstrap.servers": broker}),
        name=name,
        options=Options(**options),
        **dict(zip(("topic", "label_topic"), topics, strict=False)),
        **settings,
    )
    ours = Worker(config)
    Models(config).compile()
    plain_learn, plain_commit, clock = Loop._learn, Loop._commit, {}

    def timed_learn(loop: Loop, runs: list) -> None:
        if any(run.messages for run in runs):
            clock.setdefault("begun", time.perf_counter())
        plain_learn(loop, runs)

    def timed_commit(loop: Loop) -> bool:
        done = plain_commit(loop)
        if loop.processed >= rows:
            clock.setdefault("committed", time.perf_counter())
            ours.stop()
        return done

    def run() -> dict:
        Loop._learn, Loop._commit, Loop.compile = timed_learn, timed_commit, lambda _: None
        with stopwatch() as seconds:
            ours.run()
        return {"wall_seconds": clock["committed"] - clock["begun"], "parts": seconds}

    return run


def megabytes(pid: int, kind: str = "VmHWM") -> float:
    """By default the peak. The one that getrusage gives would include the parent process's."""
    size = re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(size[1]) / 1024 if size else 0


def main() -> None:
    run = {"bare": bare, "river": river, "worker": worker}[sys.argv[1]](**json.loads(sys.argv[2]))
    started = time.process_time()
    result = run()
    result["cpu_seconds"] = time.process_time() - started
    result["peak_mb"] = megabytes(os.getpid())
    print(json.dumps(result))


if __name__ == "__main__":
    main()
