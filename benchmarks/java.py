"""Our learners against the Java implementations: scores, and speed and memory beside MOA.

python -m benchmarks.java scores
python -m benchmarks.java speed --moa moa.jar [--cache FOLDER] [--unseen]

The jar is in the capymoa wheel. `--unseen` times other streams than the reference ones: small,
long, with 500 fields and with 58 classes.
"""

import argparse
import csv
import gzip
import io
import subprocess
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pyarrow as pa

from benchmarks.scoring import geometric_mean, java_figures, print_row, reference_streams, run
from siruos_producers import open_source

SEEDS = 1, 2, 3
TREES = "-l trees.HoeffdingTree -s 100"
IN_MOA = {
    "levbag": "meta.LeveragingBag -s 100",
    "arf": "meta.AdaptiveRandomForest",
    "uob": f"meta.imbalanced.OnlineUnderOverBagging {TREES}",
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


def moa_cost(jar: str, learner: str, arff: str) -> tuple[float, float]:
    """MOA's CPU microseconds per row, and its model's megabytes if `sizeofag` is beside the jar."""
    with tempfile.NamedTemporaryFile("w", suffix=".arff") as file:
        file.write(arff)
        file.flush()
        agent = [f"-javaagent:{path}" for path in Path(jar).parent.glob("sizeofag*.jar")]
        opens = ["--add-opens=java.base/java.util=ALL-UNNAMED"]
        task = f"EvaluatePrequential -l ({learner}) -s (ArffFileStream -f {file.name}) -f 1000000"
        command = ["java", "-Xmx12g", "-XX:+UseSerialGC", *opens, *agent, "-cp", jar]
        done = subprocess.run(
            [*command, "moa.DoTask", task], capture_output=True, text=True, check=True
        )
    *_, last = csv.DictReader(io.StringIO(done.stdout.strip()))
    seconds, rows = last["evaluation time (cpu seconds)"], last["learning evaluation instances"]
    return float(seconds) / float(rows) * 1e6, float(last["model serialized size (bytes)"]) / 2**20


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


def speed(jar: str, cache: joblib.Memory, unseen: bool) -> None:
    texts = unseen_streams() if unseen else {}
    for name, path in {} if unseen else reference_streams().items():
        texts[name] = gzip.decompress(Path(path).read_bytes()).decode()
    print_row("Learner", *texts, "Times as fast", "Memory, share of MOA's")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.arff") for index in range(len(texts))]
        for path, text in zip(paths, texts.values(), strict=True):
            path.write_text(text)
        for learner in (*DERIVED, *IN_MOA):
            peer = IN_MOA.get(learner, IN_MOA["levbag"])
            times, sizes = np.array([cache.cache(moa_cost)(jar, peer, t) for t in texts.values()]).T
            runs = [run(f"{learner}:memory_mb=4096", str(path), 1) for path in paths]
            ours = np.array([each.microseconds for each in runs])
            ratio = geometric_mean(times * DERIVED.get(learner, 1) / ours)
            memory = ""
            if learner in IN_MOA and sizes.min() > 0:
                memory = f"{geometric_mean([each.megabytes for each in runs] / sizes):.2f}"
            print_row(f"`{learner}`", *ours, ratio, memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "speed"])
    parser.add_argument("--moa", default="moa.jar")
    parser.add_argument("--cache")
    parser.add_argument("--unseen", action="store_true")
    arguments = parser.parse_args()
    if arguments.part == "scores":
        scores()
    else:
        with tempfile.TemporaryDirectory() as folder:
            cache = joblib.Memory(arguments.cache or folder, verbose=0)
            speed(arguments.moa, cache, arguments.unseen)


if __name__ == "__main__":
    main()
