"""`evaluate` on the Handbook's payments with labels a week late, beside River."""

import time
from collections import deque
from collections.abc import Iterator
from datetime import timedelta

from river import forest, stats
from river.feature_extraction import Agg, TargetAgg

from benchmarks.scoring import print_row
from benchmarks.speed.figures import Figure
from benchmarks.speed.stopwatch import stopwatch
from siruos import registry
from siruos.evaluate import evaluate
from siruos_producers import Source, open_source
from siruos_producers.datasets.download import data_folder

DELAY = timedelta(7)
RIVER_ROWS = 200_000
"""River gets only the first rows, which keeps its trees small."""
_TIME, _IDS, _AMOUNT = "TX_DATETIME", ("CUSTOMER_ID", "TERMINAL_ID"), "TX_AMOUNT"


def _river(source: Source) -> float:
    """For each id: its count, its mean amount and its share of frauds. Every label is learned."""
    habits = [Agg(_AMOUNT, by, how) for by in _IDS for how in (stats.Count(), stats.Mean())]
    rates = [TargetAgg(by, stats.Mean()) for by in _IDS]
    model, waiting = forest.ARFClassifier(seed=0), deque()
    events = source.head(RIVER_ROWS).table().to_pylist()

    def learn() -> None:
        event, x = waiting.popleft()
        for rate in rates:
            rate.learn_one(event, event[source.target])
        model.learn_one(x, event[source.target])

    started = time.process_time()
    for event in events:
        while waiting and waiting[0][0][_TIME] + DELAY <= event[_TIME]:
            learn()
        x = {_AMOUNT: event[_AMOUNT]}
        for aggregate in habits + rates:
            x |= aggregate.transform_one(event)
        model.predict_proba_one(x)
        for habit in habits:
            habit.learn_one(event)
        waiting.append((event, x))
    while waiting:
        learn()
    return 1e6 * (time.process_time() - started) / len(events)


def _ours(source: Source) -> dict[str, float]:
    """Microseconds a row, by part. Reading the file is in the rest."""
    with stopwatch() as seconds:
        started, learners = time.process_time(), dict([registry.build(registry.DEFAULT_LEARNER, 0)])
        run = evaluate(source, learners, target=source.target, label_delay=DELAY, threads=False)
        whole = time.process_time() - started
    costs = dict(seconds) | {"The rest": whole - seconds.total(), "In all": whole}
    return {part: 1e6 * cost / run.rows for part, cost in costs.items()}


def handbook() -> Iterator[Figure]:
    """CPU in µs a row, with every default on. River's forest has six aggregates."""
    source = open_source(str(data_folder() / "entities" / "handbook.parquet"))
    _ours(source.head(RIVER_ROWS))  # This compiles the kernels.
    ours, theirs = _ours(source), _river(source)
    print_row(*ours, "River")
    print_row(*ours.values(), theirs)
    what = "`evaluate` on the Handbook against River"
    yield Figure(what, theirs / ours["In all"], "times", least=3)
    yield Figure("Its cost outside the learner and entity memory", ours["The rest"], "µs", most=2)
