"""Counts of predictions against labels, which add up over windows and partitions."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from siruos.classes import Classes
from siruos.values import Label

BINS = 1024
"""Histogram bins, of equal width in log-odds from -16 to 16. The outer two hold all beyond."""
_BINS_PER_LOGIT = BINS / 32
_LEAST_PROBABILITY = 1e-15

FIGURES = (
    "accuracy",
    "macro_f1",
    "moa_f1",
    "balanced_accuracy",
    "g_mean",
    "kappa",
    "mcc",
    "average_precision",
    "log_loss",
)

Counts = NDArray[np.int64]


class Tally:
    """All that the scores are computed from."""

    def __init__(self) -> None:
        self.classes: list[Label] = []
        self.confusion: Counts = np.zeros((0, 0), np.int64)
        """Truth by prediction."""
        self.unpredicted: Counts = np.zeros(0, np.int64)
        """Null predictions, by truth."""
        self.histograms: Counts = np.zeros((0, BINS, 2), np.int64)
        """Per class and bin of its probability: the rows of other classes, and its own."""
        self._log_loss = 0  # In units of 2**-32, since a float sum would depend on the batches.
        self._log_loss_rows = 0

    @property
    def rows(self) -> int:
        return int(self.confusion.sum() + self.unpredicted.sum())

    def update(
        self,
        classes: Sequence[Label],
        truth: NDArray[np.integer],
        decisions: NDArray[np.integer],
        probabilities: NDArray[np.floating] | None = None,
    ) -> None:
        """Count rows. `classes` extends those of earlier calls, and a decision of -1 is null."""
        self._extend(classes)
        size, truth = len(classes), truth.astype(np.intp)
        cells = np.bincount(truth * (size + 1) + decisions + 1, minlength=size * (size + 1))
        cells = cells.reshape(size, size + 1)
        self.unpredicted += cells[:, 0]
        self.confusion += cells[:, 1:]
        if probabilities is None:
            return
        chances = np.fmin(np.fmax(probabilities, _LEAST_PROBABILITY, dtype=float), 1 - 1e-15)
        own = np.arange(len(truth)), truth
        losses = -np.log(chances[own][decisions >= 0])
        self._log_loss += int(np.rint(losses * 2**32).astype(np.int64).sum())
        self._log_loss_rows += len(losses)
        bins = np.log(chances / (1 - chances)) * _BINS_PER_LOGIT + BINS / 2
        places = 2 * (np.clip(bins, 0, BINS - 1).astype(np.intp) + BINS * np.arange(size))
        places[own] += 1
        np.add.at(self.histograms.reshape(-1), places.reshape(-1), 1)

    def _extend(self, classes: Sequence[Label]) -> None:
        old, size = len(self.classes), len(classes)
        if size == old:
            return
        confusion, histograms = (
            np.zeros((size, size), np.int64),
            np.zeros((size, BINS, 2), np.int64),
        )
        confusion[:old, :old], histograms[:old] = self.confusion, self.histograms
        histograms[old:, 0, 0] = self.histograms[:1].sum()  # Earlier rows gave a new class 0.
        self.classes, self.confusion, self.histograms = list(classes), confusion, histograms
        self.unpredicted = np.append(self.unpredicted, np.zeros(size - old, np.int64))

    def __add__(self, other: "Tally") -> "Tally":
        total = Tally()
        total += self
        total += other
        return total

    def __iadd__(self, other: "Tally") -> Self:
        places = np.arange(len(other.classes))
        if self.classes != other.classes:
            classes = Classes(self.classes, limit=None)
            places = np.array([classes.add(label) for label in other.classes], np.intp)
            self._extend(classes.labels)
        self.confusion[np.ix_(places, places)] += other.confusion
        self.unpredicted[places] += other.unpredicted
        self.histograms[places] += other.histograms
        absent = np.ones(len(self.classes), bool)
        absent[places] = False
        self.histograms[absent, 0, 0] += other.histograms[:1].sum()
        self._log_loss += other._log_loss
        self._log_loss_rows += other._log_loss_rows
        return self

    def to_json(self) -> dict[str, Any]:
        histograms = []
        for histogram in self.histograms if self.histograms.any() else ():
            bins = np.flatnonzero(histogram[:, 0] | histogram[:, 1])
            negatives, positives = histogram[bins].T.tolist()
            histograms.append(
                {"bins": bins.tolist(), "positives": positives, "negatives": negatives}
            )
        return {
            "classes": list(self.classes),
            "confusion": self.confusion.tolist(),
            "unpredicted": self.unpredicted.tolist(),
            "log_loss_sum": self._log_loss / 2**32,
            "log_loss_rows": self._log_loss_rows,
            "histograms": histograms,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tally":
        self = cls()
        self._extend(data["classes"])
        if self.classes:
            self.confusion[:], self.unpredicted[:] = data["confusion"], data["unpredicted"]
        for histogram, stored in zip(self.histograms, data["histograms"], strict=False):
            histogram[stored["bins"], 0] = stored["negatives"]
            histogram[stored["bins"], 1] = stored["positives"]
        self._log_loss = round(data["log_loss_sum"] * 2**32)
        self._log_loss_rows = data["log_loss_rows"]
        return self

    def scores(self) -> dict[str, Any]:
        """The figures, each None where it is undefined. A null prediction is a miss."""
        hits = self.confusion.diagonal().tolist()
        true = (self.confusion.sum(axis=1) + self.unpredicted).tolist()
        predicted = self.confusion.sum(axis=0).tolist()
        per_class = [
            {
                "label": label,
                "support": support,
                "precision": _ratio(right, said),
                "recall": _ratio(right, support),
                "f1": _ratio(2 * right, support + said),
                "average_precision": ranking,
            }
            for label, right, support, said, ranking in zip(
                self.classes, hits, true, predicted, self._average_precisions(), strict=True
            )
        ]
        present = [one for one in per_class if one["f1"] is not None]
        occurring = [one for one in per_class if one["support"]]
        recalls = [one["recall"] for one in occurring]
        precision, recall = (
            _mean(one[name] or 0.0 for one in present) or 0.0 for name in ("precision", "recall")
        )
        candidates = occurring if len(occurring) > 1 else per_class if len(per_class) > 1 else []
        rare: dict[str, Any] = min(reversed(candidates), key=lambda one: one["support"], default={})
        rows, nulls = sum(true), int(self.unpredicted.sum())
        chance = _dot(true, predicted)
        agreement = sum(hits) * rows - chance
        spread = (rows**2 - _dot(true, true)) * (rows**2 - _dot(predicted, predicted) - nulls**2)
        return {
            "rows": rows,
            "accuracy": _ratio(sum(hits), rows),
            "macro_f1": _mean(one["f1"] for one in present),
            "moa_f1": (_ratio(2 * precision * recall, precision + recall) or 0.0) if rows else None,
            "balanced_accuracy": _mean(recalls),
            "g_mean": math.prod(one ** (1 / len(recalls)) for one in recalls) if rows else None,
            "kappa": _ratio(agreement, rows**2 - chance),
            "mcc": _ratio(agreement, math.sqrt(spread)),
            "average_precision": rare.get("average_precision"),
            "log_loss": _ratio(self._log_loss / 2**32, self._log_loss_rows),
            "rare_class": rare.get("label"),
            "per_class": per_class,
        }

    def _average_precisions(self) -> list[float | None]:
        negatives, positives = self.histograms[:, ::-1].transpose(2, 0, 1)
        found = positives.cumsum(axis=1)
        precisions = found / np.maximum(found + negatives.cumsum(axis=1), 1)
        areas = (precisions * positives).sum(axis=1)
        return list(map(_ratio, areas.tolist(), found[:, -1].tolist()))


def mean_scores(windows: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Each figure's mean over the windows in which it is defined, weighted by their rows."""
    means = {}
    for name in FIGURES:
        defined = [window for window in windows if window[name] is not None]
        weights = [window["rows"] for window in defined]
        means[name] = _ratio(_dot(weights, [window[name] for window in defined]), sum(weights))
    return means


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return _ratio(sum(values), len(values))


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))
