"""Our learners against the Java implementations: scores, and speed and memory beside MOA.

python -m benchmarks.java scores
python -m benchmarks.java {speed | unseen} [LEARNER...] --moa moa.jar
python -m benchmarks.java memory --moa moa.jar

The jar is in the capymoa wheel. `unseen` times other streams than the reference ones: small, long,
with 500 fields and with 58 classes. `memory` needs com.github.fracpete:sizeofag beside the jar.
Targets: `siruos` 35 times as fast, the others 20 times over all and none under 10.
"""

import argparse
import csv
import gzip
import io
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.scoring import geometric_mean, java_figures, print_row, reference_streams, run
from siruos_producers import open_source

SEEDS = 1, 2, 3
TREES = "-l trees.HoeffdingTree -s 100"
IN_MOA = {
    "levbag": "meta.LeveragingBag -s 100",
    "uob": f"meta.imbalanced.OnlineUnderOverBagging {TREES}",
    "arf": "meta.AdaptiveRandomForest",
    "adac2": f"meta.imbalanced.OnlineAdaC2 {TREES}",
}
DERIVED = {"siruos": 0.52, "arfre": 1.11, "csarf": 2.37, "kue": 0.59, "rose": 0.19}
"""For learners that MOA lacks, their time as a share of its Leveraging Bagging's."""


def scores() -> None:
    java, streams = java_figures("macro_f1"), reference_streams()
    print_row("Learner", *streams, "Mean")
    for learner in ("siruos", *sorted({name for name, _ in java} - {"siruos"})):
        spec = f"{learner}:memory_mb=4096"
        ours = [np.mean([run(spec, path, s).macro_f1 for s in SEEDS]) for path in streams.values()]
        theirs = [java[learner, stream] for stream in streams]
        pairs = zip([*ours, np.mean(ours)], [*theirs, np.mean(theirs)], strict=True)
        print_row(f"`{learner}`", *(f"{mine:.1f} ({mine - other:+.1f})" for mine, other in pairs))


def run_moa(jar: str, learner: str, arff: str, *java_options: str) -> dict[str, str]:
    """MOA's figures at the end of a stream."""
    with tempfile.NamedTemporaryFile("w", suffix=".arff") as file:
        file.write(arff)
        file.flush()
        task = f"EvaluatePrequential -l ({learner}) -s (ArffFileStream -f {file.name}) -f 1000000"
        command = ["java", "-XX:+UseSerialGC", *java_options, "-cp", jar, "moa.DoTask", task]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    *_, last = csv.DictReader(io.StringIO(done.stdout.strip()))
    return last


@cache
def moa_microseconds(jar: str, learner: str, arff: str) -> float:
    last = run_moa(jar, learner, arff)
    return 1e6 * float(last["evaluation time (cpu seconds)"]) / float(last["classified instances"])


def arff_text(path: str) -> str:
    return gzip.decompress(Path(path).read_bytes()).decode()


def memory(jar: str) -> None:
    """The agent that weighs MOA's models may slow them, so these runs are not timed."""
    agent = f"-javaagent:{next(Path(jar).parent.glob('sizeofag*.jar'))}"
    options = agent, "--add-opens=java.base/java.util=ALL-UNNAMED"
    for learner in "arf", "levbag":
        shares = []
        for name, path in reference_streams().items():
            last = run_moa(jar, IN_MOA[learner], arff_text(path), *options)
            theirs = float(last["model serialized size (bytes)"]) / 2**20
            ours = run(f"{learner}:memory_mb=4096", path, 1).megabytes
            print_row(learner, name, ours, theirs)
            shares.append(ours / theirs)
        print(f"{learner}: {geometric_mean(shares):.2f} of MOA's memory (target 0.5)", flush=True)


def as_arff(table: pa.Table) -> str:
    lines, columns = ["@relation stream"], table.to_pydict()
    for name, values in columns.items():
        nominal = name == table.column_names[-1] or isinstance(values[0], str | bool)
        kind = "{" + ",".join(sorted(map(str, set(values)))) + "}" if nominal else "numeric"
        lines.append(f"@attribute {name} {kind}")
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([*lines, "@data", *rows, ""])


def clusters(rows: int, fields: int, classes: int) -> pa.Table:
    """Gaussian classes whose sizes fall off geometrically."""
    random = np.random.default_rng(0)
    shares = np.geomspace(1, 0.05, classes)
    labels = random.choice(classes, rows, p=shares / shares.sum())
    centres = random.normal(size=(classes, fields)) * 4 / fields**0.5
    values = (centres[labels] + random.normal(size=(rows, fields))).round(4)
    return pa.table({f"x{index}": column for index, column in enumerate(values.T)} | {"y": labels})


def unseen_streams() -> dict[str, str]:
    tables = {
        "small": open_source("shuttle", limit=3000).table(),
        "long": open_source("agrawal:minority=0.01,function=7", limit=200_000).table(),
        "500 fields": clusters(3000, 500, 2),
        "58 classes": clusters(10_000, 6, 58),
    }
    return {name: as_arff(table) for name, table in tables.items()}


def speed(jar: str, learners: list[str], texts: dict[str, str]) -> None:
    """Our microseconds a row, and in brackets how many times as fast that is."""
    print_row("Learner", *texts, "Times as fast")
    for learner in learners:
        cells, ratios = [], []
        for text in texts.values():
            peer = moa_microseconds(jar, IN_MOA.get(learner, IN_MOA["levbag"]), text)
            with tempfile.NamedTemporaryFile("w", suffix=".arff") as file:
                file.write(text)
                file.flush()
                ours = run(f"{learner}:memory_mb=4096", file.name, 1).microseconds
            ratios.append(peer * DERIVED.get(learner, 1) / ours)
            cells.append(f"{ours:.1f} ({ratios[-1]:.0f})")
        print_row(f"`{learner}`", *cells, f"{geometric_mean(ratios):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "speed", "unseen", "memory"])
    parser.add_argument("learners", nargs="*", default=[*DERIVED, *IN_MOA])
    parser.add_argument("--moa", default="moa.jar")
    arguments = parser.parse_args()
    if arguments.part == "scores":
        scores()
    elif arguments.part == "memory":
        memory(arguments.moa)
    elif arguments.part == "unseen":
        speed(arguments.moa, arguments.learners, unseen_streams())
    else:
        texts = {name: arff_text(path) for name, path in reference_streams().items()}
        speed(arguments.moa, arguments.learners, texts)


if __name__ == "__main__":
    main()
