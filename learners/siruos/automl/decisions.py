"""Metrics for tables, and the thresholds that make the most of each."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import average_precision_score, roc_auc_score

from siruos.automl.arrays import Floats, Indexes
from siruos.errors import SiruosError

METRICS = ("f1", "balanced_accuracy", "average_precision", "precision", "recall")

# What a threshold maximises: F-beta with this beta, or else balanced accuracy. Recall alone would
# flag every row, precision alone next to none, and average precision has no threshold.
_BETAS = {"f1": 1.0, "average_precision": 1.0, "precision": 0.5, "recall": 2.0}
_STEP = 0.05
_LOG_ODDS = np.arange(-16, 10, _STEP)
_SMOOTHING = 0.3
_PRIOR_POWERS = np.linspace(-0.5, 1.5, 21)
_TRUSTED_ROWS = 100


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise SiruosError(f"Unknown metric {metric!r}. Choose one of: {', '.join(METRICS)}.")


def judged_classes(labels: Indexes, classes: int) -> Indexes:
    """The classes that F1, precision and recall average over: the rarer of two, or else all."""
    if classes > 2:
        return np.arange(classes)
    return np.array([int(2 * labels.sum() <= len(labels))])


def measure(
    metric: str, labels: Indexes, probabilities: Floats, decisions: Indexes, judged: Indexes
) -> float:
    """Score predictions. Classes that no row belongs to are left out."""
    classes = probabilities.shape[1]
    truths, predicted, hits = (
        np.bincount(rows, minlength=classes)
        for rows in (labels, decisions, labels[labels == decisions])
    )
    judged = np.flatnonzero(truths) if metric == "balanced_accuracy" else judged[truths[judged] > 0]
    if metric == "average_precision":
        values = [average_precision_score(labels == k, probabilities[:, k]) for k in judged]
        return float(np.mean(values))
    base = {"f1": (truths + predicted) / 2, "precision": predicted}.get(metric, truths)
    return float(np.mean(hits[judged] / np.maximum(base[judged], 0.5)))


def ranking(labels: Indexes, scores: Floats, judged: Indexes) -> float:
    """The mean of average precision and ROC AUC.

    With a few dozen rare rows, a score at one threshold is mostly luck. This one uses every
    threshold, and a model that ranks well does well on any metric once its threshold is set.
    """
    return float(
        np.mean(
            [
                area(labels == k, scores[:, k])
                for k in np.intersect1d(judged, labels)
                for area in (average_precision_score, roc_auc_score)
            ]
        )
    )


def choose_offsets(logs: Floats, labels: Indexes, judged: Indexes) -> dict[str, Floats]:
    """Per metric, what to add to the log-probabilities before taking the likeliest class.

    The fewer the rare rows, the more each row counts by its probabilities and not its label,
    which keeps the threshold from chasing single rows.
    """
    classes = logs.shape[1]
    sizes = np.bincount(labels, minlength=classes)
    trust = sizes.min() / (sizes.min() + _TRUSTED_ROWS)
    truth = trust * np.eye(classes)[labels] + (1 - trust) * np.exp(logs)
    truths = truth.sum(axis=0)
    if classes == 2:
        offsets = np.outer(_LOG_ODDS, [0, -1])
        bins = np.searchsorted(_LOG_ODDS, logs[:, 1] - logs[:, 0])
        counts = [np.bincount(bins, weights, len(_LOG_ODDS) + 1) for weights in truth.T]
        below = gaussian_filter1d(counts, _SMOOTHING / _STEP).cumsum(axis=1)[:, :-1]
        hits = np.column_stack([below[0], truths[1] - below[1]])
        predicted = np.column_stack([below.sum(axis=0), len(labels) - below.sum(axis=0)])
    else:
        offsets = np.outer(_PRIOR_POWERS, -np.log(truths))
        hits, predicted = np.zeros((2, *offsets.shape))
        for index, offset in enumerate(offsets):
            chosen = (logs + offset).argmax(axis=1)
            hits[index] = np.bincount(chosen, truth[np.arange(len(chosen)), chosen], classes)
            predicted[index] = np.bincount(chosen, minlength=classes)
    merits = {"balanced_accuracy": hits / truths} | {
        metric: (hits / (beta**2 * truths + predicted))[:, judged]
        for metric, beta in _BETAS.items()
    }
    return {metric: offsets[merits[metric].mean(axis=1).argmax()] for metric in METRICS}
