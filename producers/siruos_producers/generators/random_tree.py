"""Rows labelled by a random decision tree (Domingos and Hulten, 2000)."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos_producers.generators.concept import Columns, Family, Mask

NOMINAL = [f"nominal{number}" for number in range(1, 6)]
NUMERIC = [f"numeric{number}" for number in range(1, 6)]
VALUES = 5
DEPTH = 5
FIRST_LEAF_LEVEL = 3
LEAF_CHANCE = 0.15


class _Tree(NamedTuple):
    """Per node. A leaf is its own first child, and no value passes its threshold."""

    field: NDArray[np.int64]
    threshold: NDArray[np.float64]
    """NaN where the value itself is the number of the branch."""
    first_child: NDArray[np.int64]
    label: Mask


@cache
def _grow(number: int) -> _Tree:
    """Each number has its own tree, whatever the stream's seed."""
    rng = np.random.default_rng(number)
    # Each entry holds a level and the fields still open, with the range of the numeric ones.
    queue = [(0, dict.fromkeys(range(len(NOMINAL) + len(NUMERIC)), (0.0, 1.0)))]
    nodes: list[tuple[int, float, int, bool]] = []
    for level, ranges in queue:
        if level == DEPTH or (level >= FIRST_LEAF_LEVEL and rng.random() < LEAF_CHANCE):
            nodes.append((0, np.inf, len(nodes), rng.random() < 0.5))
            continue
        field = int(rng.choice(list(ranges)))
        if field < len(NOMINAL):
            threshold = np.nan
            children = [{key: span for key, span in ranges.items() if key != field}] * VALUES
        else:
            low, high = ranges[field]
            threshold = rng.uniform(low, high)
            children = [ranges | {field: (low, threshold)}, ranges | {field: (threshold, high)}]
        nodes.append((field, threshold, len(queue), False))
        queue.extend((level + 1, child) for child in children)
    return _Tree(*map(np.array, zip(*nodes, strict=True)))


def _draw(rng: np.random.Generator, function: int, size: int) -> tuple[Columns, Mask]:
    tree = _grow(function)
    nominal = rng.integers(VALUES, size=(len(NOMINAL), size))
    numeric = rng.random((len(NUMERIC), size)).round(6)
    fields, rows = np.concatenate([nominal, numeric]), np.arange(size)
    node = np.zeros(size, dtype=np.int64)
    for _ in range(DEPTH):
        value, threshold = fields[tree.field[node], rows], tree.threshold[node]
        branch = np.where(np.isnan(threshold), value, value >= threshold)
        node = tree.first_child[node] + branch.astype(np.int64)
    return dict(zip(NOMINAL + NUMERIC, [*nominal, *numeric], strict=True)), tree.label[node]


RANDOM_TREE = Family(
    _draw,
    functions=1000,
    categories={name: [f"value{value}" for value in range(1, VALUES + 1)] for name in NOMINAL},
)
