"""Batch-trained trees as flat arrays over binned columns, whichever library grew them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, allocating_kernel, inline, unsigned

BINS = 128
LEAF = -1


class Binned(NamedTuple):
    """Columns as bytes. A value is in bin b or below when it is at most `edges[column, b]`."""

    codes: NDArray[np.uint8]
    """Columns by rows."""
    edges: NDArray[np.float32]


class Tree(NamedTuple):
    """The nodes of a tree, or of several in turn. Children come after their parent."""

    columns: NDArray[np.int32]
    """The column that a node tests, or LEAF."""
    thresholds: NDArray[np.float32]
    children: NDArray[np.int32]
    """The child for values up to the threshold. The other child is the next node."""
    values: NDArray[np.float32]
    """Nodes by outputs."""

    def sums(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """The values of the leaf that each row reaches in one tree."""
        zero = np.zeros(1, np.int32)
        values: NDArray[np.float64] = sum_leaves(rows, self.values.shape[1], zero, zero, self)
        return values


def bin_columns(rows: NDArray[np.float32]) -> Binned:
    """Cut each column between its distinct values, or at quantiles if it has too many."""
    edges = np.full((rows.shape[1], BINS), np.inf, np.float32)
    codes = np.empty(rows.shape[::-1], np.uint8)
    for index, column in enumerate(rows.T):
        ordered = np.sort(column)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        below = np.arange(len(distinct) - 1)
        if len(distinct) > BINS:
            # Rare classes live in the tails, so the quantiles are closer together there.
            shares = (1 - np.cos(np.linspace(0, np.pi, BINS + 1)[1:-1])) / 2
            quantiles = ordered[(shares * len(column)).astype(int)]
            below = np.intersect1d(np.searchsorted(distinct, quantiles), below)
        edges[index, : len(below)] = (distinct[below] + distinct[below + 1]) / 2
        codes[index] = np.searchsorted(edges[index], column)
    return Binned(codes, edges)


def join_trees(trees: Sequence[Tree]) -> tuple[NDArray[np.int32], Tree]:
    """The trees' roots, and all their nodes."""
    sizes = [len(tree.columns) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    nodes.children[:] += np.repeat(roots, sizes)
    return roots, nodes


def are_sound(roots: NDArray[np.int32], nodes: Tree, width: int) -> bool:
    """Whether every descent ends and stays inside the arrays. Kernels check neither."""
    columns, thresholds, children, values = nodes
    count, splits = len(columns), np.flatnonzero(columns != LEAF)
    return bool(
        roots.dtype == columns.dtype == children.dtype == np.int32
        and thresholds.dtype == values.dtype == np.float32
        and columns.shape == thresholds.shape == children.shape == values.shape[:-1] == (count,)
        and roots.ndim == 1
        and np.all((roots >= 0) & (roots < count))
        and np.all((columns >= LEAF) & (columns < width))
        and np.all((children[splits] > splits) & (children[splits] < count - 1))
    )


@inline
def child_taken(nodes: Tree, node: int, row: Array) -> int:
    """The node that a row goes to from a split."""
    above = row[unsigned(nodes.columns[node])] > nodes.thresholds[node]
    return unsigned(nodes.children[node] + above)  # type: ignore[no-any-return]


@allocating_kernel
def sum_leaves(rows: Array, classes: int, roots: Array, first_classes: Array, nodes: Tree) -> Array:
    """For each row, add up the values of the leaves that it reaches from each root."""
    sums = np.zeros((len(rows), classes))
    block = 256  # Rows that stay in cache while every tree visits them.
    for first in range(0, len(rows), block):
        for tree in range(len(roots)):
            for row in range(first, min(first + block, len(rows))):
                node = unsigned(roots[tree])
                while nodes.columns[node] != LEAF:
                    node = child_taken(nodes, node, rows[row])
                for label in range(nodes.values.shape[1]):
                    sums[row, first_classes[tree] + label] += nodes.values[node, label]
    return sums
