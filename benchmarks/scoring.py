"""What the learner benchmarks share: one test-then-train run, and the Java reference figures."""

import csv
import os
from pathlib import Path
from typing import NamedTuple

from siruos import registry
from siruos.evaluate import evaluate
from siruos.options import Options
from siruos_producers import open_source


class Run(NamedTuple):
    macro_f1: float
    """The mean over windows, in percent."""
    log_loss: float
    microseconds: float
    """The learner's CPU time per row."""
    megabytes: float


def run(learner: str, spec: str, seed: int, window: int | None = None, delay: int = 0) -> Run:
    """Score a learner on a source. By default there are ten windows, and the remainder is cut."""
    source = open_source(spec, seed=seed, download=False)
    if window is None:
        window = source.count() // 10
        source = open_source(spec, seed=seed, download=False, limit=10 * window)
    outcome = evaluate(
        source,
        dict([registry.build(learner, seed)]),
        target=source.target,
        options=Options(window=window),
        label_delay=delay,
        threads=False,
    )
    (result,) = outcome.learners.values()
    return Run(
        100 * (result.window_means()["macro_f1"] or 0),
        result.scores()["log_loss"],
        result.cpu_seconds / outcome.rows * 1e6,
        result.nbytes / 2**20,
    )


def reference_folder() -> Path:
    """The fixed streams and their `scores.csv`, which lie beside the datasets."""
    return Path(os.environ["SIRUOS_DATA"]).parent / "reference"


def reference_streams() -> dict[str, str]:
    paths = sorted(reference_folder().glob("*.arff.gz"))
    return {path.name.removesuffix(".arff.gz"): str(path) for path in paths}


def java_figures(column: str) -> dict[tuple[str, str], float]:
    """A column of `scores.csv`, by learner and stream."""
    with (reference_folder() / "scores.csv").open() as file:
        return {(row["learner"], row["stream"]): float(row[column]) for row in csv.DictReader(file)}


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    texts = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)
