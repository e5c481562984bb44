"""ImbaML on the Zenodo tables, against its targets, the paper and FLAML.

    python -m benchmarks.imbaml default                  # 25 tables, three splits
    python -m benchmarks.imbaml paper                    # the 12 smallest tables, three splits
    python -m benchmarks.imbaml flaml --python PYTHON    # an interpreter that has flaml[automl]
    python -m benchmarks.imbaml report                   # exits 1 if a target is missed

Every search runs on one thread and is timed in CPU seconds. Each result is appended to a file,
and a second run does only what is missing from it.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from scipy.stats import mannwhitneyu, wilcoxon

from benchmarks import zenodo
from siruos.automl import ImbaML

SPLITS = range(3)
TARGETS = {"f1": 0.66, "balanced_accuracy": 0.885}
MAX_SECONDS = 30
PAPER_TOLERANCE = 0.03


class Results:
    def __init__(self, path):
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.rows = list(map(json.loads, lines))

    def find(self, **wanted):
        return next((row for row in self.rows if wanted.items() <= row.items()), None)

    def add(self, **row):
        self.rows.append(row)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)
        print(row, flush=True)


def run_preset(results, preset, tables, splits):
    values, labels = zenodo.load("ecoli")
    ImbaML(preset=preset, trials=8, n_jobs=1).fit(values, labels)  # Compiles the kernels.
    for split in SPLITS[:splits]:
        for table in tables:
            train, train_labels, test, test_labels = zenodo.split(table, split)
            model = None
            for metric, measure in zenodo.METRICS.items():
                key = {"method": preset, "table": table, "split": split, "metric": metric}
                if results.find(**key):
                    continue
                # In the default preset only the threshold depends on the metric (a test checks
                # this), so one search serves both.
                if model is None or preset == "paper":
                    start = time.process_time()
                    model = ImbaML(metric, preset=preset, n_jobs=1, random_state=split)
                    model.fit(train, train_labels)
                    seconds = round(time.process_time() - start, 2)
                score = measure(test_labels, model.predict(test, metric=metric))
                results.add(**key, score=round(score, 5), seconds=seconds)


def run_flaml(results, python):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for table in zenodo.TABLES:
        for metric in zenodo.METRICS:
            key = {"table": table, "split": 0, "metric": metric}
            ours = results.find(method="default", **key)
            if ours and not results.find(method="flaml", **key):
                command = [python, "-m", "benchmarks.imbaml_flaml", table, metric, ours["seconds"]]
                output = subprocess.check_output(list(map(str, command)), env=one_thread)
                results.add(method="flaml", **key, **json.loads(output.splitlines()[-1]))


def smallest(count):
    return sorted(zenodo.TABLES, key=lambda table: len(zenodo.load(table)[1]))[:count]


def report(results):
    """Print every table and every target. True if all the targets are met."""
    rows = pd.DataFrame(results.rows)
    published = pd.DataFrame(zenodo.TABLES, ["number", *zenodo.METRICS]).T
    means = rows.pivot_table("score", "table", ["metric", "method"])
    print(means.reindex(zenodo.TABLES).round(3).to_string(), end="\n\n")
    verdicts = []

    def check(met, text):
        verdicts.append(met)
        print("met   " if met else "MISSED", text)

    for metric, target in TARGETS.items():
        default, paper, flaml = (
            rows[(rows.method == method) & (rows.metric == metric)]
            for method in ("default", "paper", "flaml")
        )
        by_split = default.groupby("split").score.mean().round(3).tolist()
        check(
            len(default) == len(SPLITS) * len(zenodo.TABLES) and default.score.mean() >= target,
            f"default {metric} {default.score.mean():.4f} in {len(default)} runs, by split "
            f"{by_split} (target {target}, published {published[metric].mean():.3f})",
        )
        pairs = default.merge(flaml, on=["table", "split"], suffixes=("", "_flaml"))
        ours, theirs = pairs.score, pairs.score_flaml
        check(
            len(pairs) == len(zenodo.TABLES) and ours.mean() > theirs.mean(),
            f"against FLAML on {len(pairs)} tables, {metric}: {ours.mean():.3f} to "
            f"{theirs.mean():.3f}, in {pairs.seconds.mean():.1f} and "
            f"{pairs.seconds_flaml.mean():.1f} CPU seconds",
        )
        if len(pairs):
            print(
                f"       wins {sum(ours > theirs)}, ties {sum(ours == theirs)}, losses "
                f"{sum(ours < theirs)}; one-sided Mann-Whitney p = "
                f"{mannwhitneyu(ours, theirs, alternative='greater').pvalue:.2g}, paired "
                f"Wilcoxon p = {wilcoxon(ours, theirs, alternative='greater').pvalue:.2g}"
            )
        for tables in (smallest(12), list(zenodo.TABLES)):
            runs = paper[paper.table.isin(tables)]
            mean, theirs = (
                runs.groupby("table").score.mean().mean(),
                published[metric][tables].mean(),
            )
            complete = runs.table.nunique() == len(tables)
            text = (
                f"paper preset on {len(tables)} tables, {metric} {mean:.3f} in {len(runs)} runs "
                f"of {runs.seconds.mean():.1f} CPU seconds (published {theirs:.3f})"
            )
            if metric == "balanced_accuracy" and len(tables) == 12:
                check(complete and abs(mean - theirs) <= PAPER_TOLERANCE, text)
            elif complete:
                print("      ", text)
    check(
        default.seconds.mean() <= MAX_SECONDS,
        f"default search {default.seconds.mean():.1f} CPU seconds a table, at most "
        f"{default.seconds.max():.0f} (target {MAX_SECONDS})",
    )
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["default", "paper", "flaml", "report"])
    parser.add_argument("--results", type=Path, default=Path("build/imbaml.jsonl"))
    parser.add_argument("--python", default=sys.executable, help="the interpreter for FLAML")
    parser.add_argument("--tables", type=int, default=12, help="how many, for the paper preset")
    parser.add_argument("--splits", type=int, default=len(SPLITS), help="stop after this many")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    if arguments.step == "default":
        run_preset(results, "default", zenodo.TABLES, arguments.splits)
    elif arguments.step == "paper":
        run_preset(results, "paper", smallest(arguments.tables), arguments.splits)
    elif arguments.step == "flaml":
        run_flaml(results, arguments.python)
    else:
        sys.exit(not report(results))


if __name__ == "__main__":
    main()
