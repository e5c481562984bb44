"""Our learners' speed and memory beside MOA's."""

import gzip
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

from benchmarks.scoring import print_row, reference_streams, run
from benchmarks.speed import moa
from benchmarks.speed.clusters import clusters
from benchmarks.speed.figures import Figure
from siruos_producers import open_source

DERIVED = {"siruos": 0.52, "arfre": 1.11, "csarf": 2.37, "kue": 0.59, "rose": 0.19}
"""For learners that MOA lacks, their time as a share of its Leveraging Bagging's."""
_MANY = "58 classes"
_AVX2 = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": ""}


def _as_arff(spec: str, limit: int | None = None) -> str:
    table = open_source(spec, limit=limit, download=False).table()
    lines, columns = ["@relation stream"], table.to_pydict()
    for name, values in columns.items():
        nominal = name == table.column_names[-1] or isinstance(values[0], str | bool)
        kind = "{" + ",".join(sorted(map(str, set(values)))) + "}" if nominal else "numeric"
        lines.append(f"@attribute {name} {kind}")
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([*lines, "@data", *rows, ""])


def _reference() -> dict[str, str]:
    paths = reference_streams().items()
    return {name: gzip.decompress(Path(path).read_bytes()).decode() for name, path in paths}


def _unseen() -> dict[str, str]:
    return {
        "small": _as_arff("shuttle", 3000),
        "long": _as_arff("agrawal:minority=0.01,function=7", 200_000),
        "500 fields": _as_arff(clusters(fields=500, classes=2, rows=3000)),
        _MANY: _as_arff(clusters(fields=6, classes=58, rows=10_000)),
    }


@contextmanager
def _files(texts: dict[str, str]) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"{number}.arff") for number, name in enumerate(texts)}
        for name, path in paths.items():
            path.write_text(texts[name])
        yield paths


def _ours(learner: str, path: Path):
    published = "majority_cost=0.1" * (learner == "adac2")
    return run(f"{learner}:memory_mb=4096,{published}", str(path), 1)


@contextmanager
def _process(variables: dict[str, str]) -> Iterator[ProcessPoolExecutor]:
    """numba chooses its instructions when a process starts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with patch.dict(os.environ, variables):
            process.submit(int).result()
        yield process


def speed() -> Iterator[Figure]:
    """Our microseconds a row with AVX2, and in brackets how many times as fast as Java that is."""
    for title, texts in ("reference", _reference()), ("unseen", _unseen()):
        ratios: dict[str, dict[str, float]] = {}
        print_row("Learner", *texts, "Times as fast", "With all of the CPU's instructions")
        with _files(texts) as paths, _process(_AVX2) as avx2, _process({}) as native:
            for learner in *DERIVED, *moa.LEARNERS:
                cells, natives, ratios[learner] = [], [], {}
                for name, path in paths.items():
                    peer = moa.microseconds("levbag" if learner in DERIVED else learner, path)
                    peer *= DERIVED.get(learner, 1)
                    ours = avx2.submit(_ours, learner, path).result().microseconds
                    ratios[learner][name] = peer / ours
                    natives.append(peer / native.submit(_ours, learner, path).result().microseconds)
                    cells.append(f"{ours:.1f} ({peer / ours:.0f})")
                means = (geometric_mean(each) for each in (ratios[learner].values(), natives))
                print_row(f"`{learner}`", *cells, *(f"{mean:.0f}" for mean in means))
        yield from _figures(f"{title} streams, AVX2", ratios)


def _figures(streams: str, ratios: dict[str, dict[str, float]]) -> Iterator[Figure]:
    means = {learner: geometric_mean(found.values()) for learner, found in ratios.items()}
    yield Figure(f"`siruos` against Java, {streams}", means.pop("siruos"), "times", least=35)
    slowest = min(means, key=means.get)
    yield Figure(f"The slowest competitor, `{slowest}`", means[slowest], "times", least=20)
    if many := {name: found[_MANY] for name, found in ratios.items() if _MANY in found}:
        slowest = min(many, key=many.get)
        yield Figure(f"The slowest on {_MANY}, `{slowest}`", many[slowest], "times", least=15)


def memory() -> Iterator[Figure]:
    """Each model's megabytes at the end of each reference stream: ours, and MOA's."""
    moa.jars()
    with _files(_reference()) as paths, ThreadPoolExecutor(2) as threads:
        print_row("Learner", *paths)
        for learner in "arf", "levbag":
            theirs = threads.map(partial(moa.megabytes, learner), paths.values())
            ours = [_ours(learner, path).megabytes for path in paths.values()]
            pairs = list(zip(ours, theirs, strict=True))
            print_row(f"`{learner}`", *(f"{mine:.1f} ({other:.0f})" for mine, other in pairs))
            share = geometric_mean(mine / other for mine, other in pairs)
            yield Figure(f"Model memory of `{learner}`", share, "of MOA's", most=0.5)
