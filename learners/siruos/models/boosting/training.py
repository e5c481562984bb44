"""Training boosted trees on a sample, with scikit-learn, whose wheels bring their own OpenMP."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from siruos.engine.booster import FEATURE, MISSING, Boosted
from siruos.engine.compiler import Array
from siruos.engine.flat_trees import BINS, LEAF, Tree, bin_columns, join_trees
from siruos.engine.stream import MAX_MAGNITUDE

_LONGEST_STEP = 30.0
_FEWEST_ROUNDS, _MOST_TREES = 20, 240
_REACH, _HIGHEST_RATE = 10.0, 0.3
"""The learning rate is the reach over the rounds."""
_MOST_LEAVES, _LEAF_ROWS, _L2 = 48, 3, 1.0
_MOST_FEATURES, _WIDE_LEAVES, _WIDE_FEATURE_SHARE = 40, 24, 0.4
"""With more features than that, trees fit noise easily, so they are smaller and more random."""
_TRIAL_TREES, _TRIAL_FEATURE_SHARE = 12, 0.25
_RARE_ROWS_A_ROUND, _RARE_ROWS_A_LEAF = 4, 12
_COST_POWER = -0.3
_FEW_CATEGORIES = 16
_FOLDS, _PRIOR_ROWS = 5, 20
_NODE_BYTES = 16


class _Damped:
    """A loss with enough curvature that no leaf's Newton step is longer than _LONGEST_STEP.

    Where a class is rare the log loss is almost flat, and plain steps overshoot by tens of logits.
    """

    def gradient_hessian(self, *given: Any, **options: Any) -> tuple[Array, Array]:
        gradient, hessian = super().gradient_hessian(*given, **options)  # type: ignore[misc]
        return gradient, np.maximum(hessian, np.abs(gradient) / _LONGEST_STEP, out=hessian)


class _BinaryLoss(_Damped, HalfBinomialLoss):  # type: ignore[misc]
    pass


class _MulticlassLoss(_Damped, HalfMultinomialLoss):  # type: ignore[misc]
    pass


class _OnCodes(HistGradientBoostingClassifier):  # type: ignore[misc]
    """Its columns are bin numbers already. Binning them again is a fifth of a short training."""

    def _bin_data(self, codes: Array, *_: Any, **__: Any) -> Array:
        self._bin_mapper.fit(np.minimum(np.arange(BINS)[:, None], codes.max(axis=0)))
        return codes.astype(np.uint8, order="F")


def train(
    values: Array,
    labels: Array,
    weights: Array,
    known: Array,
    categorical: Array,
    budget: int,
    rounds: int,
) -> Boosted | None:
    """Trees of at most `budget` bytes for the `known` classes, or None if the rows are alike."""
    if len(known) < 2:
        return None
    used = np.isin(labels, known)
    values, labels, weights = values[used], np.searchsorted(known, labels[used]), weights[used]
    totals = np.bincount(labels, weights)
    rare = labels != totals.argmax()
    if not (found := list(_features(values, categorical, rare, weights))):
        return None
    codes, edges = bin_columns(np.array([seen for _, _, seen in found], np.float32).T)

    # Lighter rare rows give purer leaves. The logits are shifted back afterwards.
    costs = (totals.max() / totals) ** _COST_POWER
    costs /= (weights * costs[labels])[rare].mean()
    outputs = 1 if len(known) == 2 else len(known)
    rounds = min(rounds, max(int(rare.sum()) // _RARE_ROWS_A_ROUND, _FEWEST_ROUNDS))
    rounds = min(rounds, max(min(_MOST_TREES, budget // (15 * _NODE_BYTES)) // outputs, 1))
    affordable = budget // (2 * _NODE_BYTES * rounds * outputs)
    leaves = max(min(4 + rare.sum() // _RARE_ROWS_A_LEAF, _MOST_LEAVES, affordable), 2)
    rows = labels, weights * costs[labels]
    chosen, feature_share = np.arange(len(codes)), 1.0
    if len(codes) > _MOST_FEATURES:
        leaves, feature_share = min(leaves, _WIDE_LEAVES), _WIDE_FEATURE_SHARE
        # Time grows with the features, so a short trial picks those that are worth it.
        trial = _fit(codes, *rows, max(_TRIAL_TREES // outputs, 1), leaves, _TRIAL_FEATURE_SHARE)
        splits = np.concatenate([tree[tree["is_leaf"] == 0] for tree in _grown(trial)])
        gains = np.bincount(splits["feature_idx"], splits["gain"], len(codes))
        chosen = np.sort(np.argsort(-gains, kind="stable")[:_MOST_FEATURES])
    model = _fit(codes[chosen], *rows, rounds, leaves, feature_share)

    columns, tables, _ = zip(*(found[feature] for feature in chosen), strict=True)
    roots, nodes = join_trees([_flatten(tree, edges[chosen]) for tree in _grown(model)])
    logits = np.full(known[-1] + 1, np.nan)
    logits[known] = -np.log(costs)
    logits[known[-outputs:]] += model._baseline_prediction.ravel()
    sizes = [len(table) for table in tables]
    features = np.array(list(zip(columns, np.cumsum(sizes) - sizes, sizes, strict=True)), FEATURE)
    classes = np.tile(known[-outputs:], rounds).astype(np.int32)
    return Boosted(features, np.concatenate(tables, dtype="f4"), roots, classes, nodes, logits)


def _fit(
    codes: Array, labels: Array, weights: Array, rounds: int, leaves: int, feature_share: float
) -> HistGradientBoostingClassifier:
    classes = int(labels.max()) + 1
    model = _OnCodes(
        loss=_BinaryLoss() if classes == 2 else _MulticlassLoss(n_classes=classes),
        learning_rate=min(_REACH / rounds, _HIGHEST_RATE),
        max_iter=rounds,
        max_leaf_nodes=leaves,
        min_samples_leaf=_LEAF_ROWS,
        l2_regularization=_L2,
        max_features=feature_share,
        max_bins=BINS,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):
        return model.fit(codes.T, labels, weights)


def _grown(model: HistGradientBoostingClassifier) -> list[Array]:
    """Each tree's nodes. scikit-learn has no public view of them."""
    return [tree.nodes for trees in model._predictors for tree in trees]


def _features(
    values: Array, categorical: Array, rare: Array, weights: Array
) -> Iterator[tuple[int, Array, Array]]:
    """Each feature that varies: its column, its table if any, and its value in each row."""
    for column, cells in enumerate(np.ascontiguousarray(values.T)):
        if categorical[column]:
            features = list(_category_features(cells, rare, weights))
        else:
            features = [(np.empty(0), np.where(np.abs(cells) < MAX_MAGNITUDE, cells, MISSING))]
        yield from ((column, table, seen) for table, seen in features if np.ptp(seen))


def _category_features(cells: Array, rare: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
    """A flag for each of a few categories. Many are told apart by their size and their rate."""
    present = (cells >= 0) & (cells < 2**16)
    size = int(cells[present].max(initial=-1)) + 2
    codes = np.where(present, cells, size - 1).astype(np.intp)
    totals = np.bincount(codes, weights, size)
    used = np.flatnonzero(totals)
    if len(used) <= _FEW_CATEGORIES:
        for code in used[len(used) == 2 :]:
            yield np.arange(size) == code, (codes == code).astype(np.float32)
        return
    yield totals, totals[codes]
    # A row's own label must not be in the rate that it is trained with.
    folds = np.arange(len(codes)) % _FOLDS
    hits, rows = (
        np.bincount(codes * _FOLDS + folds, counted, size * _FOLDS).reshape(size, _FOLDS)
        for counted in (weights * rare, weights)
    )
    prior = _PRIOR_ROWS * weights[rare].mean()
    all_hits, all_rows = hits.sum(axis=1) + prior * hits.sum() / rows.sum(), totals + prior
    others = (all_hits[:, None] - hits) / (all_rows[:, None] - rows)
    yield all_hits / all_rows, others[codes, folds]


def _flatten(grown: Any, edges: Array) -> Tree:
    """One of scikit-learn's trees, with siblings side by side. A split has its leaves' mean."""
    is_leaf, left, right = (grown[name].tolist() for name in ("is_leaf", "left", "right"))
    order, children = [0], []
    for node in order:
        children.append(len(order))
        if not is_leaf[node]:
            order += left[node], right[node]
    grown = grown[order]
    sums = (grown["value"] * grown["count"]).tolist()
    for place in reversed(range(len(order))):
        if not is_leaf[order[place]]:
            sums[place] = sums[children[place]] + sums[children[place] + 1]
    columns = np.where(grown["is_leaf"], LEAF, grown["feature_idx"]).astype(np.int32)
    thresholds = edges[columns, grown["num_threshold"].astype(np.intp)]
    values = (sums / grown["count"]).astype(np.float32)
    return Tree(columns, thresholds, np.array(children, np.int32), values[:, None])
