"""Test-then-train over Arrow batches, through the pipeline that the worker runs."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

from siruos.adapters.classifier import Classifier
from siruos.adapters.record_learner import AnyLearner
from siruos.engine.contract import State
from siruos.errors import SiruosError
from siruos.labels.schedule import Delay
from siruos.metrics import Tally
from siruos.metrics.means import mean_scores
from siruos.options import Options
from siruos.pipeline.core import Pipeline
from siruos.pipeline.output import Output
from siruos.pipeline.tables import read_tables
from siruos.pipeline.windows import Window
from siruos.reading.columns import as_list
from siruos.reading.values import Label
from siruos.support.parallel import ahead, cores

_FOR_EVER = 1e15


@dataclass
class Result:
    """How one learner did."""

    total: Tally = field(default_factory=Tally)
    windows: list[dict[str, Any]] = field(default_factory=list)
    """Each window's scores, with the model's size and CPU time so far."""
    cpu_seconds: float = 0.0
    nbytes: int = 0
    drifts: int = 0
    importances: dict[str, float] | None = None

    def scores(self) -> dict[str, Any]:
        """The figures for the whole stream."""
        return self.total.scores()

    def window_means(self) -> dict[str, float | None]:
        return mean_scores(self.windows)

    def add(self, tally: Tally) -> None:
        self.total += tally
        costs = {"nbytes": self.nbytes, "cpu_seconds": self.cpu_seconds}
        self.windows.append(tally.scores() | costs)


@dataclass
class Evaluation:
    pipeline: Pipeline
    learners: dict[str, Result]
    baseline: Result = field(default_factory=Result)
    seconds: float = 0.0

    @property
    def rows(self) -> int:
        return self.pipeline.counts.events

    def record(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self.baseline.add(window.baseline)
            for name, report in window.learners.items():
                result = self.learners[name]
                result.cpu_seconds, result.nbytes = report.cpu_seconds, report.nbytes
                result.add(report.tally)
                result.drifts += report.drifts
                result.importances = report.importances


def evaluate(
    batches: Iterable[Any],
    learners: Mapping[str, AnyLearner],
    *,
    target: str,
    options: Options | None = None,
    label_delay: Delay = 0,
    label_time_field: str | None = None,
    model: State | None = None,
    threads: bool = True,
    on_output: Callable[[Output], None] | None = None,
    on_labels: Callable[[list[Label]], None] | None = None,
) -> Evaluation:
    """Score each row of some Arrow batches, then learn it.

    The label of row i comes right after row i + `label_delay` is scored, or after a delay in event
    time, or at the time in its `label_time_field`. The last labels come at the end. Without a
    default label, events wait for as long as it takes unless the options set a wait.

    With `threads`, reading, each learner and the metrics run side by side.
    `on_labels` gets the true labels of rows before `on_output` gets their predictions. The
    learners must be new, and are trained classifiers afterwards.
    """
    started = time.perf_counter()
    options = options or Options()
    if options.default_label is None and options.label_wait == Options.label_wait:
        options = replace(options, label_wait=_FOR_EVER)
    for name, learner in learners.items():
        if not isinstance(learner, Classifier):
            continue
        if not learner.reader.is_blank:
            raise SiruosError(
                f"The learner {name!r} is trained or has field overrides, but learners share one "
                "reading of the fields here. Pass a new one, with `options` or a saved `model`."
            )
        _warm_up(learner)
    with ExitStack() as stack:
        threaded = threads and cores() > 1
        executors = {name: _thread(stack) for name in learners if threaded}
        stack.callback(executors.clear)  # The pipeline outlives them.
        pipeline = Pipeline(learners, options, executors, explain=False)
        if model is not None:
            pipeline.start_from(model)
        evaluation = Evaluation(pipeline, {name: Result() for name in learners})
        prepared = read_tables(batches, target, label_delay, label_time_field, pipeline)
        begun = ((pipeline.start(batch), labels) for batch, labels in prepared)
        for collect, labels in stack.enter_context(closing(ahead(begun))) if threaded else begun:
            output = Output()
            collect(output)
            evaluation.record(window for window in output.windows if window.last)
            if on_labels:
                on_labels(as_list(labels))
            if on_output:
                on_output(output)
    trained = pipeline.model(learned=False)
    for name, learner in learners.items():
        if isinstance(learner, Classifier):
            learner.adopt(trained, name)
    evaluation.record(filter(None, [pipeline.open_window()]))
    for name, scorer in pipeline.scorers.items():
        result = evaluation.learners[name]
        result.cpu_seconds, result.nbytes = scorer.cpu_seconds, scorer.learner.nbytes
    evaluation.seconds = time.perf_counter() - started
    return evaluation


def _warm_up(learner: Classifier) -> None:
    """Compile or load the kernels on a clone, so that this is not counted as the learner's time."""
    clone = learner.clone()
    for row in range(4):
        clone.learn_one({"number": row / 3, "category": "abc"[row % 3]}, row % 2)


def _thread(stack: ExitStack) -> Executor:
    executor = ThreadPoolExecutor(1)
    stack.callback(executor.shutdown, cancel_futures=True)
    return executor
