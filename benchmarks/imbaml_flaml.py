"""One FLAML search on split 0 of a table: `imbaml_flaml TABLE METRIC CPU_SECONDS`.

`benchmarks.imbaml` runs this in FLAML's own environment.
"""

import json
import sys
import time

from benchmarks import zenodo


def balanced_error(values, labels, estimator, *_, **__):
    """FLAML has no balanced accuracy of its own."""
    return 1 - zenodo.METRICS["balanced_accuracy"](labels, estimator.predict(values)), {}


def main(table, metric, seconds):
    # FLAML keeps its budget by time.time(). On a CPU clock, other work on the machine takes
    # nothing from it.
    epoch = time.time()
    time.time = lambda: epoch + time.process_time()
    import flaml

    train, train_labels, test, test_labels = zenodo.split(table, 0)
    search, start = flaml.AutoML(), time.process_time()
    search.fit(
        train,
        train_labels,
        task="classification",
        metric="f1" if metric == "f1" else balanced_error,
        time_budget=float(seconds),
        n_jobs=1,
        seed=0,
        verbose=0,
    )
    used = round(time.process_time() - start, 2)
    score = round(zenodo.METRICS[metric](test_labels, search.predict(test)), 5)
    print(json.dumps({"score": score, "seconds": used, "version": flaml.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
