"""One stream of payments through every interface, with each feature on and off, at two sizes."""

import json
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import pyarrow.csv

from benchmarks import serve
from benchmarks.scoring import print_row
from benchmarks.speed.figures import Figure
from benchmarks.speed.rig import Rig
from siruos import registry
from siruos.evaluate import evaluate
from siruos.options import Options
from siruos_producers import open_source

SOURCE, SIZES, DELAY = "payments", (20_000, 200_000), timedelta(7)
FEATURES = {
    "Every default": ("", {}),
    "No entities": ("", {"no_entities": True}),
    "No boosted trees": ("boosting=false", {}),
    "No reasons": ("reasons=false", {}),
    "Only positives reported": ("", {"default_label": "0"}),
}


class Case(NamedTuple):
    rows: int
    learner: str
    options: dict
    folder: Path

    def model(self):
        return registry.build(self.learner, 0)[1]

    def table(self):
        return open_source(SOURCE, limit=self.rows).table()


def _cost(rows: int, work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1e6 * (time.process_time() - started) / rows


def _file(case: Case) -> float:
    pyarrow.csv.write_csv(case.table(), path := case.folder / "events.csv")
    model, rules = case.model(), {"options": Options(**case.options), "label_delay": DELAY}
    cost = _cost(
        case.rows, lambda: evaluate(open_source(str(path)), {"one": model}, target="label", **rules)
    )
    model.save(case.folder / "model")
    return cost


def _one_row(case: Case) -> float:
    model, events = case.model().with_fields(**case.options), case.table().to_pylist()

    def work() -> None:
        waiting = deque()
        for event in events:
            while waiting and waiting[0][0] <= event["time"]:
                model.learn_one(*waiting.popleft()[1:])
            label = event.pop("label")
            waiting.append((event["time"] + DELAY.total_seconds(), model.observe_one(event), label))
        for _, seen, label in waiting:
            model.learn_one(seen, label)

    return _cost(case.rows, work)


def _table(case: Case) -> float:
    model, table = case.model().with_fields(**case.options), case.table()
    return _cost(case.rows, lambda: model.learn_many(table.drop_columns("label"), table["label"]))


def _http(case: Case) -> float:
    """With the model that `_file` has saved."""
    events = case.table().drop_columns("label")[-2000:].to_pylist()
    bodies = [json.dumps(event).encode() for event in events]
    with serve.server("--model", str(case.folder / "model")) as (port, pid):
        serve.load(port, bodies, 500, 0.5)
        before, answered = serve.cpu_seconds(pid), len(serve.load(port, bodies, 500, 3))
        return 1e6 * (serve.cpu_seconds(pid) - before) / answered


def interfaces(rig: Rig) -> Iterator[Figure]:
    """CPU in µs an event, on 20,000 payments and on 200,000. A table's labels are not late."""

    def kafka(case: Case) -> float:
        topic = rig.load(SOURCE, case.rows, 1, "--label-delay", f"{DELAY.days}d")
        return rig.worker(topic, 1, case.learner, **case.options).cpu_us

    ways = {"File": _file, "Kafka": kafka, "One row": _one_row, "Table": _table, "HTTP": _http}
    growth = []
    print_row("Features", *ways)
    with tempfile.TemporaryDirectory() as folder:
        for way in _file, _one_row, _table:  # This compiles the kernels.
            way(Case(SIZES[0], registry.DEFAULT_LEARNER, {}, Path(folder)))
        for title, (settings, options) in FEATURES.items():
            learner = f"{registry.DEFAULT_LEARNER}:{settings}".rstrip(":")
            lacking = (_one_row, _table) if "default_label" in options else ()
            costs = [
                [None if way in lacking else way(case) for way in ways.values()]
                for case in (Case(rows, learner, options, Path(folder)) for rows in SIZES)
            ]
            pairs = list(zip(*costs, strict=True))
            print_row(title, *(f"{few:.0f}, {many:.0f}" if few else "" for few, many in pairs))
            growth += [many / few for few, many in pairs if few]
    yield Figure("The cost of an event in ten times as many, at worst", max(growth), "times")
