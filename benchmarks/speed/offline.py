"""One-row calls beside River, and `siruos evaluate` on larger inputs."""

import gc
import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from statistics import geometric_mean

from river import forest

from benchmarks.scoring import print_row
from benchmarks.speed.clusters import clusters
from benchmarks.speed.figures import Figure
from benchmarks.speed.loops import megabytes
from benchmarks.speed.rig import SIRUOS
from siruos import ARF, registry
from siruos.models.boosting.schedule import BoostingLearner
from siruos_producers import open_source

_WARM_UP, _TIMED = 1000, 4000
_ONE_ROW_STREAMS = (
    ("numeric", 5, ("sea:minority=0.1", "shuttle")),
    ("categorical", 30, ("agrawal:minority=0.1", "bank-marketing")),
)
_AGRAWAL = "agrawal:minority=0.01,function=7"


def _one_row_cost(model, rows: list[tuple[dict, object]]) -> float:
    for number, (features, label) in enumerate(rows):
        if number == _WARM_UP:
            gc.collect()
            started = time.process_time()
        model.predict_one(features)
        model.learn_one(features, label)
    if isinstance(model, BoostingLearner):
        model.await_trees(10**9)  # Or a training would count against the next model.
    return 1e6 * (time.process_time() - started) / _TIMED


def one_row() -> Iterator[Figure]:
    """Microseconds for `predict_one` and `learn_one`: ours, and in brackets River's."""
    print_row("Stream", "`arf`, 10 trees", "`arf`, 100 trees", "Default learner")
    for kind, target, specs in _ONE_ROW_STREAMS:
        ratios = {10: [], 100: []}
        for spec in specs:
            source = open_source(spec, limit=_WARM_UP + _TIMED, download=False)
            rows = [(row, row.pop(source.target)) for row in source.table().to_pylist()]
            texts = [name for name, value in rows[0][0].items() if isinstance(value, str)]
            cells = []
            for trees in ratios:
                peer = forest.ARFClassifier(
                    trees, max_features=0.6, nominal_attributes=texts or None, seed=0
                )
                ours, theirs = (_one_row_cost(model, rows) for model in (ARF(trees, seed=0), peer))
                ratios[trees].append(theirs / ours)
                cells.append(f"{ours:.1f} ({theirs:,.0f})")
            default = registry.build(registry.DEFAULT_LEARNER, 0)[1]
            print_row(f"`{spec}`", *cells, _one_row_cost(default, rows))
        for trees, found in ratios.items():
            what = f"One-row `arf` of {trees} trees against River, {kind} fields"
            yield Figure(what, geometric_mean(found), "times", least=target)


def _evaluate(source: str, rows: int, learners: tuple[str, ...], count: int) -> tuple[float, float]:
    """The seconds that the command reports on so many cores, and its peak megabytes."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    options = ["--limit", str(rows), "--json", *(f"--learner={one}" for one in learners)]
    command = ["taskset", "--cpu-list", allowed, *SIRUOS, "evaluate", source, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        peak = 0.0
        while not select.select([process.stdout], [], [], 0.05)[0]:
            peak = max(peak, megabytes(process.pid))
        return json.load(process.stdout)["seconds"], peak


def growth() -> Iterator[Figure]:
    """`siruos evaluate` with the default learner on one core, at two sizes."""
    narrow, wide = (clusters(fields=fields, classes=2, rows=20_000) for fields in (50, 500))
    print_row("Ten times the", "Seconds", "Peak memory, MB")
    for what, sizes in {
        "rows": [(_AGRAWAL, 300_000), (_AGRAWAL, 3_000_000)],
        "fields": [(narrow, 20_000), (wide, 20_000)],
    }.items():
        (seconds, peak), (longer, higher) = (_evaluate(*size, (), 1) for size in sizes)
        print_row(what, f"{seconds:.2f} to {longer:.2f}", f"{peak:.0f} to {higher:.0f}")
        yield Figure(f"`evaluate` with ten times the {what}", longer / seconds, "times the time")
