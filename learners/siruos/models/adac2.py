"""Online AdaC2 (Wang and Pineau, 2016): boosting in which the minority's rows cost more."""

from typing import ClassVar, NamedTuple

from siruos.engine.adwin import Adwins, make_adwins
from siruos.engine.arrays import carry, zeros
from siruos.engine.chance import poisson
from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.drift import reset_worst
from siruos.engine.forest import is_short
from siruos.engine.functions import log
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import LANES, load, maximum, padded, single, store
from siruos.engine.lessons import learn_trees
from siruos.engine.stream import is_minority, note_row
from siruos.engine.trees import rescore_trees, vote_on_row
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, checked_rule

_LEAST_LAMBDA, _MOST_LAMBDA = 1e-12, 500.0
_SMOOTHING = 1e-3
"""Keeps the say of a tree that has made no error finite."""


class _Policy(NamedTuple):
    majority_cost: float
    offered: Array
    """Per tree, the sum of lambda."""
    right: Array
    """Per tree, the sum of cost times lambda over the rows that it got right."""
    wrong: Array
    says: Array
    adwins: Adwins


@inline
def _boost(ensemble: Handle, policy: _Policy, label: int, weight: float) -> None:
    """Pass the row down the trees, each of which raises or lowers its lambda."""
    forest, stream, votes, _ = unpin(ensemble)
    size, key = len(forest.roots), forest.head[0].seed
    cost = 1.0 if is_minority(stream, label) else policy.majority_cost
    lam = 1.0
    for tree in range(size):
        votes.weights[tree] = weight * poisson(lam, key, stream.head[0].learned * size + tree)
        # A tree that is right stays right, so its learning can wait for the others like it.
        if votes.chosen[tree] != label and votes.weights[tree] > 0:
            learn_trees(ensemble, tree, tree + 1, label)
            rescore_trees(ensemble, tree, tree + 1, label)
            votes.weights[tree] = 0
        outcomes = policy.right if votes.chosen[tree] == label else policy.wrong
        policy.offered[tree] += lam
        outcomes[tree] += cost * lam
        lam *= cost * policy.offered[tree] / (2 * outcomes[tree])
        lam = min(max(lam, _LEAST_LAMBDA), _MOST_LAMBDA)
    learn_trees(ensemble, 0, size, label)


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, policy = unpin(task)
    forest, stream, _, _ = ensemble
    trees, adwins, size = pin(ensemble), pin(policy.adwins), len(forest.roots)
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        vote_on_row(trees, batch, row, size, policy.says)
        label = int(batch.labels[row])
        if label == NO_CLASS:
            continue
        note_row(stream, label, batch.weights[row])
        _boost(trees, policy, label, batch.weights[row])
        tree = reset_worst(trees, adwins, label)
        if tree >= 0:
            policy.offered[tree] = policy.right[tree] = policy.wrong[tree] = 0
        for first in range(0, size, LANES):
            right, wrong = load(policy.right, first), load(policy.wrong, first)
            odds = single((right + _SMOOTHING) / (wrong + _SMOOTHING))
            store(policy.says, first, maximum(log(odds), 0.0))
    return len(batch.labels)


class AdaC2(CompiledLearner):
    """Cost-sensitive online boosting. A tree votes by the log odds of being right, if positive.

    Parameters
    ----------
    trees
        The number of trees.
    majority_cost
        The cost of a row of the largest class, where any other costs 1. It compounds from tree to
        tree, so the published 0.1 makes 100 trees call nearly every row rare.
    grace, delta
        As in `HoeffdingTree`.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.
    """

    former_defaults: ClassVar = {"majority_cost": 0.1}
    _kernel = _advance

    def __init__(
        self,
        trees: int = 100,
        majority_cost: float = 0.9,
        grace: float = 200,
        delta: float = 1e-7,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("trees", trees, 1, MAX_MEMBERS)
        check("majority_cost", majority_cost, 1e-6, 1)
        super().__init__([checked_rule(grace, delta)] * trees, memory_mb, seed)
        self.trees, self.majority_cost, self.grace, self.delta = trees, majority_cost, grace, delta

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        width = padded(self.trees)
        policy = _Policy(
            majority_cost=float(self.majority_cost),
            offered=zeros("f8", width),
            right=zeros("f8", width),
            wrong=zeros("f8", width),
            says=zeros("f4", width),
            adwins=make_adwins(self.trees),
        )
        return carry(policy, state)
