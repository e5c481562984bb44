"""Teaching the row at hand to many trees at once, each in the leaf that scored it."""

import numpy as np

from siruos.engine.compiler import inline, routine, short_loops, signed, unsigned
from siruos.engine.forest import CLOCK_TICK, Forest, take_block
from siruos.engine.gaussian import MAX_WEIGHT, halve, observe, widen_range
from siruos.engine.handles import Handle, unpin
from siruos.engine.lanes import LANES, load, prefetch, single, store, where
from siruos.engine.splits import try_split
from siruos.engine.stream import has_values


@routine
def learn_trees(ensemble: Handle, start: int, stop: int, label: int) -> None:
    """Teach the row to a range of trees that have just scored it, each with its `votes.weights`."""
    short_loops()
    forest, stream, votes, work = unpin(ensemble)
    learning = unsigned(0)
    for index in range(stop - start):
        tree = unsigned(start + index)
        work.trees[learning] = tree
        learning = unsigned(learning + (votes.weights[tree] > 0))
    due, now = unsigned(0), np.uint64(stream.head[0].learned) // np.uint64(CLOCK_TICK)
    for index in range(learning):
        tree = work.trees[unsigned(index)]
        reached, weight = work.leaves[tree], votes.weights[tree]
        leaf, tally = forest.nodes[reached], forest.tallies[reached, unsigned(label)]
        if tally.block == 0:
            tally.block = take_block(forest)
            leaf.blocks += 1
        lesson = work.lessons[unsigned(index)]
        lesson.block, lesson.weight = tally.block, weight
        prefetch(forest.gaussians[tally.block, 0].low, 0)
        edge = int(votes.bayes[tree] == label) - int(votes.majority[tree] == label)
        leaf.lead += weight * np.float32(edge * (forest.rules[tree].splits > 0))
        tally.weight += weight
        leaf.weight += weight
        leaf.patience -= weight
        leaf.visited = now
        work.trees[due] = tree
        due = unsigned(due + (leaf.patience <= 0))
    _fill_blocks(ensemble, signed(learning))
    for index in range(due):
        tree = work.trees[unsigned(index)]
        _review_leaf(ensemble, work.leaves[tree], tree)


@routine
def _fill_blocks(ensemble: Handle, count: int) -> None:
    """Add the row to the blocks of the first lessons."""
    short_loops()
    forest, stream, _, work = unpin(ensemble)
    for group in range(len(stream.overall)):
        slot = group * LANES
        value, rounded = load(stream.numbers, slot), load(stream.singles, slot)
        for lesson in work.lessons[:count]:
            gaussians = forest.gaussians[lesson.block, unsigned(group)]
            widen_range(gaussians, rounded)
            observe(gaussians, value, where(rounded == rounded, single(lesson.weight), 0.0))
    for field in range(0, len(stream.known), LANES):
        present = has_values(stream, len(stream.floors) + field)
        for lesson in work.lessons[:count]:
            place, added = (lesson.block, field), where(present, single(lesson.weight), 0.0)
            store(forest.totals, place, load(forest.totals, place) + added)
    cells = stream.cells[: stream.head[0].categoricals]
    for lesson in work.lessons[:count]:
        block, weight = lesson.block, lesson.weight
        for cell in cells:
            forest.counts[block, cell] += weight


@inline
def _review_leaf(ensemble: Handle, index: int, tree: int) -> None:
    """Try to split a leaf that has gained its grace in weight."""
    forest = unpin(ensemble).forest
    leaf, rule = forest.nodes[index], forest.rules[tree]
    leaf.patience = rule.grace
    if leaf.weight > MAX_WEIGHT:
        _halve_leaf(forest, index)
    if rule.splits:
        try_split(ensemble, index, tree)


@inline
def _halve_leaf(forest: Forest, index: int) -> None:
    forest.nodes[index].weight *= 0.5
    forest.nodes[index].lead *= 0.5
    for label in range(forest.tallies.shape[1]):
        tally = forest.tallies[index, label]
        tally.weight *= 0.5
        tally.inherited *= 0.5
        for group in range(forest.gaussians.shape[1]):
            halve(forest.gaussians[tally.block, group])
        for cell in range(forest.counts.shape[1]):
            forest.counts[tally.block, cell] *= 0.5
        for field in range(forest.totals.shape[1]):
            forest.totals[tally.block, field] *= 0.5
