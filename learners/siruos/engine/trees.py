"""Scoring the row at hand in many trees at once.

Each step runs over all trees before the next begins, and work lists take the place of branches.
The CPU can then overlap the trees' cache misses, and has little to mispredict.
"""

from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import zeros
from siruos.engine.compiler import Array, inline, routine, short_loops, signed, unsigned
from siruos.engine.forest import Forest
from siruos.engine.functions import log_of, times
from siruos.engine.gaussian import deviation, has_weight
from siruos.engine.handles import Handle, unpin
from siruos.engine.lanes import (
    LANES,
    Lanes,
    double,
    gather,
    load,
    maximum,
    single,
    total,
    where,
)
from siruos.engine.stream import Batch, Stream, decide, is_complete, read_row
from siruos.engine.votes import NEVER, add_shares, count_votes, share_votes

_TASK = np.dtype([("place", "u4"), ("block", "u4"), ("leaf", "u4")])
_LESSON = np.dtype([("block", "u4"), ("weight", "f4")])
_BITS = np.unpackbits(np.arange(256, dtype="u1")[:, None], axis=1, bitorder="little").astype("f4")


class Work(NamedTuple):
    """Scratch space. Nothing in it outlives a row."""

    leaves: Array
    """Per tree, the leaf that the row reached."""
    trees: Array
    descending: Array
    tasks: Array
    lessons: Array


def make_work(trees: int, classes: int) -> Work:
    """Scratch space for this many trees."""
    return Work(
        leaves=zeros("u4", trees),
        trees=zeros("u4", trees + 1),
        descending=zeros("u4", trees),
        tasks=zeros(_TASK, trees * classes + 1),
        lessons=zeros(_LESSON, trees),
    )


@inline
def score_trees(ensemble: Handle, start: int, stop: int, learning: bool = True) -> None:
    """Fill in the votes of a range of trees."""
    forest, _, _, work = unpin(ensemble)
    for index in range(stop - start):
        tree = unsigned(start + index)
        work.trees[index] = tree
        work.leaves[tree] = forest.roots[tree]
    _score(ensemble, stop - start, learning)


@inline
def vote_on_row(
    ensemble: Handle, batch: Batch, row: int, scored: int, says: Array, learning: bool = True
) -> None:
    """Read a row, score it in the first trees, and decide by their shares, each times its say."""
    _, stream, votes, _ = unpin(ensemble)
    read_row(stream, batch.values, row)
    score_trees(ensemble, 0, scored, learning)
    share_votes(votes, len(says))
    add_shares(votes, says, batch.probabilities, row)
    decide(batch, row, stream)


@inline
def score_learners(ensemble: Handle, start: int, stop: int) -> None:
    """Score only those trees of a range that have a weight to learn the row with."""
    count = _list_learners(ensemble, start, stop)
    if count:
        _score(ensemble, count, True)


@inline
def route_learners(ensemble: Handle, start: int, stop: int) -> None:
    """Like `score_learners`, but cheaper: the row will not count for or against Naive Bayes."""
    votes = unpin(ensemble).votes
    _descend(ensemble, _list_learners(ensemble, start, stop))
    for tree in range(start, stop):
        votes.bayes[tree] = votes.majority[tree] = 0


@inline
def _list_learners(ensemble: Handle, start: int, stop: int) -> int:
    forest, _, votes, work = unpin(ensemble)
    count = unsigned(0)
    for index in range(stop - start):
        tree = unsigned(start + index)
        work.trees[count] = tree
        work.leaves[tree] = forest.roots[tree]
        count = unsigned(count + (votes.weights[tree] > 0))
    return signed(count)  # type: ignore[no-any-return]


@inline
def rescore_trees(ensemble: Handle, start: int, stop: int, label: int) -> None:
    """Bring `votes.chosen` up to date after a range of trees has learned the row.

    Learning a row makes its class likelier, so a leaf that was right already needs no new score.
    """
    forest, _, votes, work = unpin(ensemble)
    stale = unsigned(0)
    for index in range(stop - start):
        tree = unsigned(start + index)
        leaf = work.leaves[tree]
        work.trees[stale] = tree
        changed = (votes.chosen[tree] != label) | (forest.nodes[leaf].child != leaf)
        stale = unsigned(stale + (changed & (votes.weights[tree] > 0)))
    if stale:
        _score(ensemble, signed(stale), False)


@inline
def _score(ensemble: Handle, count: int, learning: bool) -> None:
    """Score the first trees of `work.trees`, going on from the nodes in `work.leaves`.

    Only a leaf that is to learn needs Naive Bayes when it votes for its majority class.
    """
    _descend(ensemble, count)
    _weigh(ensemble, _list_tasks(ensemble, count, -np.inf if learning else 0.0))
    _count(ensemble, count)


@routine
def _count(ensemble: Handle, count: int) -> None:
    short_loops()
    _, _, votes, work = unpin(ensemble)
    count_votes(votes, signed(work.trees[0]), signed(work.trees[count - 1]) + 1)


@routine
def _descend(ensemble: Handle, count: int) -> None:
    """Move the trees down in turn, until all are at a leaf."""
    short_loops()
    forest, stream, _, work = unpin(ensemble)
    gaps, codes = not is_complete(stream), stream.head[0].categoricals > 0
    waiting = work.trees
    while count:
        # Each call is compiled without the tests that it does not need.
        if gaps:
            count = _step_down(forest, stream, work, waiting, count, True, True)
        elif codes:
            count = _step_down(forest, stream, work, waiting, count, False, True)
        else:
            count = _step_down(forest, stream, work, waiting, count, False, False)
        waiting = work.descending


@inline
def _step_down(
    forest: Forest, stream: Stream, work: Work, trees: Array, count: int, gaps: bool, codes: bool
) -> int:
    """Move trees down two levels, and list in `work.descending` those that must go on."""
    short_loops()
    left = unsigned(0)
    for index in range(count):
        tree = trees[unsigned(index)]
        below = branch_taken(forest, stream, work.leaves[tree], gaps, codes)
        work.leaves[tree] = below = branch_taken(forest, stream, below, gaps, codes)
        work.descending[left] = tree
        left = unsigned(left + (forest.nodes[below].child != below))
    return signed(left)  # type: ignore[no-any-return]


@inline
def branch_taken(forest: Forest, stream: Stream, index: int, gaps: bool, codes: bool) -> int:
    """The node that the row goes to from this one, given whether it may have gaps and codes."""
    node = forest.nodes[index]
    value = stream.values[node.slot]
    branch = unsigned(value > node.threshold)
    if codes:
        branch += (value < node.threshold) & node.equality
        branch += min(unsigned(stream.codes[node.slot]), unsigned(node.fan))
    if gaps:
        branch += node.fallback * np.isnan(value)
    return unsigned(node.child + branch)  # type: ignore[no-any-return]


@routine
def _list_tasks(ensemble: Handle, count: int, least_lead: float) -> int:
    """Fill in the leaves' priors, and list the classes whose likelihood must be worked out."""
    short_loops()
    forest, _, votes, work = unpin(ensemble)
    tasks, (classes, width) = unsigned(0), votes.priors.shape
    priors, likelihoods = votes.priors.flat, votes.likelihoods.flat
    for index in range(count):
        tree = work.trees[unsigned(index)]
        reached = work.leaves[tree]
        leaf, first = forest.nodes[reached], tasks
        votes.leads[tree] = leaf.lead
        # A class with only inherited weight has no score, unless that is true of all.
        blank = NEVER * (leaf.blocks > 0)
        for label in range(classes):
            tally, place = forest.tallies[reached, unsigned(label)], unsigned(label * width + tree)
            priors[place], likelihoods[place] = tally.weight, blank
            task = work.tasks[tasks]
            task.place, task.block, task.leaf = place, tally.block, reached
            tasks = unsigned(tasks + (tally.block > 0))
        likelihoods[work.tasks[first].place] = 0
        tasks = tasks if (leaf.blocks > 1) & (leaf.lead >= least_lead) else first
    return signed(tasks)  # type: ignore[no-any-return]


@routine
def _weigh(ensemble: Handle, tasks: int) -> None:
    """Take the log of Naive Bayes' product over the fields that the row has and a leaf sees."""
    short_loops()
    forest, stream, votes, work = unpin(ensemble)
    numeric, likelihoods = len(stream.overall), votes.likelihoods.flat
    for index in range(tasks):
        task = work.tasks[unsigned(index)]
        block, leaf = task.block, task.leaf
        squares, divisor = double(0), (single(1), single(0))
        for group in range(numeric):
            slot, gaussians = group * LANES, forest.gaussians[block, unsigned(group)]
            used = _used(forest, stream, leaf, group)
            square, variance = deviation(
                gaussians, load(stream.values, slot), load(stream.floors, slot)
            )
            square = where(has_weight(gaussians), square, load(stream.overall_squares, slot))
            variance = where(has_weight(gaussians), variance, load(stream.overall_variances, slot))
            squares += double(square * used)
            divisor = times(divisor, where(used > 0.0, variance, 1.0))
        for group in range(len(stream.present) - numeric):
            field, used = group * LANES, _used(forest, stream, leaf, numeric + group)
            count = gather(forest.counts, block, stream.cells, field) + 1.0
            odds = (
                load(forest.totals, (block, field)) + maximum(load(stream.known, field), 1.0)
            ) / count
            divisor = times(divisor, where(used > 0.0, odds * odds, 1.0))
        # The likelihood is exp(-squares / 2) / sqrt(divisor).
        likelihoods[task.place] = -0.5 * total(squares + double(log_of(divisor)))


@inline
def _used(forest: Forest, stream: Stream, leaf: int, group: int) -> Lanes:
    """1 for each field of a group that the row has and the leaf sees, and 0 for the others."""
    bits = stream.present[unsigned(group)] & forest.visible[leaf, unsigned(group)]
    return load(_BITS, (bits, 0))
