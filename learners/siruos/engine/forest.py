"""The arrays of a set of Hoeffding trees, and how a tree or a leaf begins.

All trees of a model share two pools. The node pool holds splits and leaves. The block pool holds
Naive Bayes statistics, one block for each class that a leaf has seen. Both are filled in order,
and `pools.py` clears out what is no longer used. Node 0 is an empty leaf that stands for "no
tree", and block 0 for "no block".
"""

import math
from typing import NamedTuple

import numpy as np

from siruos.engine.chance import mix, uniform
from siruos.engine.compiler import Array, inline, kernel
from siruos.engine.lanes import LANES
from siruos.engine.stream import Stream

NODE = np.dtype(
    [
        # A row goes on to `child` plus its branch. A leaf is its own child, with only branch 0.
        ("threshold", "f8"),  # Branch 1 takes greater values...
        ("child", "u4"),
        ("slot", "u2"),
        ("fan", "u2"),  # If not 0, the branch is the category's code, up to this.
        ("fallback", "u2"),  # The branch for a missing value.
        ("equality", "u2"),  # ...and, if this is 1, lesser values too.
        ("blocks", "u4"),
        ("weight", "f4"),
        ("lead", "f4"),  # The weight that Naive Bayes got right, less that of the majority class.
        ("patience", "f4"),  # The weight to go until the next attempt to split.
        ("visited", "u4"),  # When the leaf last learned, in units of CLOCK_TICK rows.
        ("seed", "u4"),  # With `share`, this decides which fields the leaf sees.
        ("share", "f4"),
    ]
)
TALLY = np.dtype([("weight", "f4"), ("inherited", "f4"), ("block", "u4")])
CLOCK_TICK = 16

HEAD = np.dtype(
    [
        ("nodes", "i8"),
        ("blocks", "i8"),
        ("room", "i8"),  # Bytes that may be taken before the pools must be tidied.
        ("node_bytes", "i8"),
        ("block_bytes", "i8"),
        ("seed", "i8"),
        ("draws", "i8"),
        ("drifts", "i8"),
    ]
)


class Rule(NamedTuple):
    """How one tree grows. The defaults are those of MOA's Hoeffding tree."""

    grace: float = 200
    """The weight that a leaf gains between attempts to split."""
    delta: float = 1e-7
    """The chance of a wrong split that the Hoeffding bound allows."""
    tie: float = 0.05
    """The bound under which the best split is taken, however close the second is."""
    min_branch: float = 0.01
    """The share of the weight that two branches must each exceed."""
    least_share: float = 1
    """A new tree sees a share of the fields that is drawn from here up to `most_share`."""
    most_share: float = 1
    reshuffles: float = 0
    """1 if each leaf draws its own fields, and 0 if it keeps its parent's."""
    evidence: float = 0
    """If not 0, a leaf splits once that gains this much log likelihood, whatever the bound says."""
    splits: float = 1
    """0 for a lone leaf that always votes by Naive Bayes."""


RULE = np.dtype([(name, "f8") for name in Rule._fields])
NAIVE_BAYES = Rule(grace=10_000, splits=0)


class Forest(NamedTuple):
    head: Array
    rules: Array
    roots: Array
    nodes: Array
    tallies: Array
    """Per node and class, the weight, how much of it came from the parent, and the block."""
    visible: Array
    """Per node and group of slots, a bit for each field that the leaf sees."""
    gaussians: Array
    """Per block and group of numeric slots."""
    counts: Array
    """Per block and cell, the weight of that category."""
    totals: Array
    """Per block and categorical field, the weight of all its categories."""


@inline
def is_short(forest: Forest) -> bool:
    """Whether a kernel must return before its next row, so that the pools can be tidied."""
    return forest.head[0].room < 0  # type: ignore[no-any-return]


@inline
def next_seed(forest: Forest) -> int:
    """Fresh random bits."""
    head = forest.head[0]
    head.draws += 1
    return mix(~head.seed, head.draws)


@inline
def take_block(forest: Forest) -> int:
    """A new block, which is all zeros."""
    head = forest.head[0]
    head.room -= head.block_bytes
    head.blocks += 1
    return head.blocks - 1  # type: ignore[no-any-return]


@inline
def take_leaf(forest: Forest, stream: Stream, tree: int, seed: int, share: float) -> int:
    """A new, empty leaf. Leaves that are taken in turn lie side by side."""
    head = forest.head[0]
    index = head.nodes
    head.nodes += 1
    head.room -= head.node_bytes
    leaf = forest.nodes[index]
    leaf.child = index
    leaf.threshold = np.inf
    leaf.patience = forest.rules[tree].grace
    leaf.visited = stream.head[0].learned // CLOCK_TICK
    leaf.seed = seed
    leaf.share = share
    _choose_fields(forest, stream, index)
    return index  # type: ignore[no-any-return]


@inline
def plant(forest: Forest, stream: Stream, tree: int) -> None:
    """Put a new tree in place of this one."""
    rule = forest.rules[tree]
    seed = next_seed(forest)
    share = rule.least_share + uniform(seed, -1) * (rule.most_share - rule.least_share)
    forest.roots[tree] = take_leaf(forest, stream, tree, seed, share)


@inline
def _choose_fields(forest: Forest, stream: Stream, index: int) -> None:
    """Show a leaf its share of the fields, rounded up, by selection sampling."""
    leaf, head = forest.nodes[index], stream.head[0]
    fields = head.numbers + head.categoricals
    wanted = max(1, math.ceil(leaf.share * fields - 1e-3))
    for group in range(forest.visible.shape[1]):
        forest.visible[index, group] = 255 if wanted >= fields else 0
    if wanted < fields:
        for field in range(fields):
            slot = field if field < head.numbers else field - head.numbers + len(stream.floors)
            chosen = int(uniform(leaf.seed, field) * (fields - field) < wanted)
            forest.visible[index, slot // LANES] |= chosen << (slot % LANES)
            wanted -= chosen


@kernel
def prepare(forest: Forest, stream: Stream, unplanted: Array, fields_changed: bool) -> None:
    """Plant the given trees, and let every leaf choose anew if there are new fields."""
    if fields_changed:
        for index in range(forest.head[0].nodes):
            _choose_fields(forest, stream, index)
    for tree in unplanted:
        plant(forest, stream, tree)
