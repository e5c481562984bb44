"""The consumers that the rig times, each in a process of its own.

Each reads ROWS events of TOPIC, writes NAME.predictions, and prints its cost as JSON. Imports and
compilation are not counted. Joining the group is, and so is the worker's last snapshot.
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


def _batches(broker: str, topic: str, name: str, rows: int) -> Iterator[list[Message]]:
    settings = {"group.id": name, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    with Consumer({"bootstrap.servers": broker, **settings}) as consumer:
        consumer.subscribe([topic])
        while rows > 0:
            batch = consumer.consume(min(rows, 2000), 0.1)
            rows -= len(batch)
            yield batch


def _producer(broker: str) -> Producer:
    settings = {"linger.ms": 20, "compression.type": "lz4", "queue.buffering.max.messages": 0}
    return Producer({"bootstrap.servers": broker, **settings})


def bare(broker: str, topic: str, name: str, rows: int, classes: str) -> Callable[[], dict]:
    """Consume, parse, serialise a prediction and produce it, with no model and no transaction."""
    names = [str(number) for number in range(int(classes))]
    # Made beforehand and varied, so that they cost what real ones do to print and to compress.
    shares = [{name: random.random() for name in names} for _ in range(4096)]

    def run() -> dict:
        producer, output = _producer(broker), f"{name}.predictions"
        for batch in _batches(broker, topic, name, rows):
            for message in batch:
                event = orjson.loads(message.value())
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


def river(broker: str, topic: str, name: str, rows: int, *nominal: str) -> Callable[[], dict]:
    """The same loop around River's adaptive random forest of 10 trees."""
    from river.forest import ARFClassifier

    def run() -> dict:
        model = ARFClassifier(n_models=10, nominal_attributes=list(nominal) or None, seed=0)
        producer, output = _producer(broker), f"{name}.predictions"
        for batch in _batches(broker, topic, name, rows):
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
    broker: str, topic: str, name: str, rows: int, threads: str, *learners: str
) -> Callable[[], dict]:
    """The worker as the command builds it, with a stopwatch around the learner."""
    from siruos import registry
    from siruos_schemas.clients import Cluster
    from siruos_worker.config import WorkerConfig
    from siruos_worker.loop import Loop
    from siruos_worker.observe import logs
    from siruos_worker.state.models import Models
    from siruos_worker.worker import Worker

    logs.configure("error")
    cluster = Cluster({"bootstrap.servers": broker})
    config = WorkerConfig(
        cluster=cluster, topic=topic, name=name, learners=learners, threads=int(threads)
    )
    ours = Worker(config)
    Models(config).compile()
    kind = type(registry.build(learners[0] if learners else registry.DEFAULT_LEARNER, 0)[1])
    plain_run, plain_commit, in_model, clock = kind.run, Loop._commit, [], {}

    def timed_run(*arguments: object) -> object:
        clock.setdefault("begun", time.perf_counter())
        started = time.thread_time()
        scores = plain_run(*arguments)
        in_model.append(time.thread_time() - started)
        return scores

    def timed_commit(loop: Loop) -> bool:
        done = plain_commit(loop)
        if loop.processed >= rows:
            clock.setdefault("committed", time.perf_counter())
            ours.stop()
        return done

    def run() -> dict:
        kind.run, Loop._commit = timed_run, timed_commit
        ours.run()
        rate = rows / (clock["committed"] - clock["begun"])
        return {"events_per_second": rate, "model_us": 1e6 * sum(in_model) / rows}

    return run


def megabytes(pid: int, kind: str = "VmHWM") -> float:
    """By default the peak. The one that getrusage gives would include the parent process's."""
    size = re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(size[1]) / 1024 if size else 0


def main() -> None:
    loop, broker, topic, name, rows, *rest = sys.argv[1:]
    run = {"bare": bare, "river": river, "worker": worker}[loop](
        broker, topic, name, int(rows), *rest
    )
    started = time.process_time()
    result = run()
    result["cpu_us"] = 1e6 * (time.process_time() - started) / int(rows)
    result["peak_mb"] = megabytes(os.getpid())
    print(json.dumps(result))


if __name__ == "__main__":
    main()
