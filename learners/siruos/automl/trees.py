"""Weighted decision trees over binned columns.

The paper's search grows about 30,000 small trees on each table. Binning a fold once makes each
of them cost a few passes over bytes, where a general tree would sort every column again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from siruos.automl.arrays import Floats, Indexes, Matrix

BINS = 128
LEAF = -1

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_compiled: _Decorator = njit(cache=True, nogil=True, error_model="numpy")
_inlined: _Decorator = njit(inline="always")


class Binned(NamedTuple):
    """Columns as bytes. A value is in bin b or below when it is at most `edges[column, b]`."""

    codes: NDArray[np.uint8]
    """Columns by rows."""
    edges: Matrix


class Tree(NamedTuple):
    """Nodes in flat arrays, the root first. Children come after their parent."""

    columns: NDArray[np.int32]
    """The column that a node tests, or LEAF."""
    thresholds: Matrix
    children: NDArray[np.int32]
    """The child for values up to the threshold. The other child is the next node."""
    values: Matrix
    """Nodes by classes."""

    def sums(self, rows: Matrix) -> Floats:
        """The values of the leaf that each row reaches."""
        zero = np.zeros(1, np.int32)
        values: Floats = sum_leaves(rows, self.values.shape[1], zero, zero, *self)
        return values


class Growth(NamedTuple):
    """How a tree grows."""

    depth: int
    columns: int
    """How many columns compete at each node. More are drawn if none of them can be cut."""
    leaf_rows: int = 1
    random_cuts: bool = False
    """Draw one cut per column, as extremely randomised trees do, instead of the best."""


def bin_columns(rows: Matrix) -> Binned:
    """Cut each column between its distinct values, or at quantiles if it has too many."""
    edges = np.full((rows.shape[1], BINS), np.inf, np.float32)
    codes = np.empty(rows.shape[::-1], np.uint8)
    for index, column in enumerate(rows.T):
        distinct = np.unique(column)
        below = np.arange(len(distinct) - 1)
        if len(distinct) > BINS:
            # Rare classes live in the tails, so the quantiles are closer together there.
            shares = (1 - np.cos(np.linspace(0, np.pi, BINS + 1)[1:-1])) / 2
            quantiles = np.sort(column)[(shares * len(column)).astype(int)]
            below = np.intersect1d(np.searchsorted(distinct, quantiles), below)
        edges[index, : len(below)] = (distinct[below] + distinct[below + 1]) / 2
        codes[index] = np.searchsorted(edges[index], column)
    return Binned(codes, edges)


def grow(
    binned: Binned, labels: Indexes, weights: Floats, classes: int, growth: Growth, seed: int
) -> tuple[Tree, Floats]:
    """Grow a tree by Gini gain on the rows with weight. Also gives each column's total gain."""
    *nodes, gains = _grow(*binned, labels, weights, classes, *growth, seed)
    return Tree(*nodes), gains


@_compiled
def _grow(
    codes: Any, edges: Any, labels: Any, weights: Any, classes: int,
    depth: int, tries: int, leaf_rows: int, random_cuts: bool, seed: int,
) -> Any:  # fmt: skip
    np.random.seed(seed)
    rows = np.flatnonzero(weights > 0).astype(np.uint32)
    room = 2 * min(len(rows), 2 ** min(depth, 30))
    columns = np.full(room, LEAF, np.int32)
    thresholds = np.zeros(room, np.float32)
    children = np.zeros(room, np.int32)
    values = np.zeros((room, classes), np.float32)
    starts, stops, depths = np.zeros((3, room), np.int64)
    gains = np.zeros(len(codes))
    order = np.arange(len(codes))
    histogram, counts = np.zeros((BINS, classes)), np.zeros(BINS, np.int32)
    total, left = np.zeros(classes), np.zeros(classes)
    stops[0] = len(rows)
    node, nodes = -1, 1
    while (node := node + 1) < nodes:
        start, stop = starts[node], stops[node]
        total[:] = 0
        for at in range(start, stop):
            total[labels[rows[at]]] += weights[rows[at]]
        weight, purity = total.sum(), 0.0
        for label in range(classes):
            values[node, label] = total[label] / weight
            purity += total[label] ** 2 / weight
        if depths[node] == depth or stop - start < 2 * leaf_rows or total.max() == weight:
            continue

        best, best_column, best_cut = 0.0, LEAF, 0
        for position in range(len(order)):
            pick = np.random.randint(position, len(order))
            column = order[pick]
            order[pick], order[position] = order[position], column
            low, high = BINS, 0
            for at in range(np.uint64(start), np.uint64(stop)):
                row = rows[at]
                code = codes[column, row]
                histogram[code, np.uint64(labels[row])] += weights[row]
                counts[code] += 1
                low, high = min(low, code), max(high, code)
            drawn = -1
            if random_cuts and low < high:
                value = np.random.uniform(edges[column, max(low - 1, 0)], edges[column, high - 1])
                drawn = low
                while drawn < high - 1 and edges[column, drawn] < value:
                    drawn += 1

            left[:] = 0
            left_rows, previous = 0, low
            for code in range(low, high + 1):
                if counts[code] == 0:
                    continue
                if leaf_rows <= left_rows <= stop - start - leaf_rows and (
                    not random_cuts or previous <= drawn < code
                ):
                    merit = _purity_after(left, total, weight)
                    if merit > best:
                        best, best_column = merit, column
                        best_cut = drawn if random_cuts else (previous + code - 1) // 2
                for label in range(classes):
                    left[label] += histogram[code, label]
                    histogram[code, label] = 0
                left_rows += counts[code]
                counts[code], previous = 0, code
            if position + 1 >= tries and best_column != LEAF:
                break
        if best_column == LEAF:
            continue

        middle = start
        for at in range(start, stop):
            if codes[best_column, rows[at]] <= best_cut:
                rows[at], rows[middle] = rows[middle], rows[at]
                middle += 1
        columns[node], children[node] = best_column, nodes
        thresholds[node] = edges[best_column, best_cut]
        gains[best_column] += max(best - purity, 0.0)
        starts[nodes], stops[nodes] = start, middle
        starts[nodes + 1], stops[nodes + 1] = middle, stop
        depths[nodes] = depths[nodes + 1] = depths[node] + 1
        nodes += 2
    return (
        columns[:nodes].copy(), thresholds[:nodes].copy(), children[:nodes].copy(),
        values[:nodes].copy(), gains,
    )  # fmt: skip


@_inlined
def _purity_after(left: Any, total: Any, weight: float) -> Any:
    """The sum over both sides of squared class weights over side weight. Gini gain raises it."""
    left_weight = left_squares = right_squares = 0.0
    for label in range(len(total)):
        left_weight += left[label]
        left_squares += left[label] ** 2
        right_squares += (total[label] - left[label]) ** 2
    return left_squares / left_weight + right_squares / max(weight - left_weight, 1e-12 * weight)


@_compiled
def sum_leaves(
    rows: Any, classes: int, roots: Any, first_classes: Any,
    columns: Any, thresholds: Any, children: Any, values: Any,
) -> Any:  # fmt: skip
    """For each row, add up the values of the leaves that it reaches from each root."""
    sums = np.zeros((len(rows), classes))
    block = 256  # Rows that stay in cache while every tree visits them.
    for first in range(0, len(rows), block):
        for tree in range(len(roots)):
            for row in range(first, min(first + block, len(rows))):
                node = np.uint32(roots[tree])
                while columns[node] != LEAF:
                    above = rows[row, np.uint32(columns[node])] > thresholds[node]
                    node = np.uint32(children[node] + above)
                for label in range(values.shape[1]):
                    sums[row, first_classes[tree] + label] += values[node, label]
    return sums
