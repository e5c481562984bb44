"""Blend the members' scores into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from siruos.automl.arrays import Floats, Indexes

_SHRINKAGE = 3.0
_SIZE_PENALTY = 0.3


@dataclass
class Stack:
    """A logistic regression with one non-negative weight per member."""

    weights: Floats
    intercepts: Floats

    def log_probabilities(self, scores: Floats) -> Floats:
        """`scores` is members by rows by classes."""
        logits = sum(weight * one for weight, one in zip(self.weights, scores, strict=True))
        logs: Floats = log_softmax(logits + self.intercepts, axis=1)
        return logs

    @classmethod
    def fit(cls, scores: Floats, labels: Indexes) -> tuple["Stack", Floats]:
        """Fit to out-of-fold scores, and give each member's share of the result.

        A few rare rows say little, so a penalty pulls the weights towards each other.
        """
        from scipy.optimize import minimize  # Slow to import, and a saved model never needs it.

        members, rows, classes = scores.shape
        # Classes first, because numpy reduces a short last axis slowly.
        scores = np.ascontiguousarray((scores - scores.mean(2, keepdims=True)).transpose(0, 2, 1))
        means = scores.mean(axis=2, keepdims=True)
        spreads = np.maximum(2 * (scores - means).std(axis=(1, 2)), 1e-3)
        standard = ((scores - means) / spreads[:, None, None]).reshape(members, -1)
        # Half a row for each class keeps the odds finite for one that was never held out.
        truth = (np.arange(classes)[:, None] == labels) + 0.5 / rows
        truth /= truth.sum(axis=0)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            weights, intercepts = parameters[:members], parameters[members:]
            logits = (weights @ standard).reshape(classes, rows) + intercepts[:, None]
            logs = log_softmax(logits, axis=0)
            errors = np.exp(logs) - truth
            pull = _SHRINKAGE * (weights - weights.mean()) + _SIZE_PENALTY * weights.mean()
            gradient = np.concatenate([standard @ errors.ravel() + pull, errors.sum(axis=1)])
            return pull @ weights / 2 - np.vdot(truth, logs), gradient

        start = np.concatenate([np.full(members, 1 / members), np.log(truth.mean(axis=1))])
        bounds = [(0, None)] * members + [(None, None)] * classes
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
        weights = best[:members] / spreads
        shares = best[:members] + 1e-12
        return cls(weights, best[members:] - weights @ means[:, :, 0]), shares / shares.sum()
