"""The adaptive random forest (Gomes et al., 2017) and its two variants for imbalance."""

import math
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from siruos.engine.adwin import Adwins, make_adwins
from siruos.engine.arrays import carry, zeros
from siruos.engine.chance import draw_poissons, poisson_table
from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.drift import REPLACED, watch_tree
from siruos.engine.ensemble import Ensemble
from siruos.engine.forest import is_short
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import LANES, first_lanes, padded, store, where
from siruos.engine.lessons import learn_trees
from siruos.engine.stream import Batch, decide, note_row, read_row
from siruos.engine.trees import rescore_trees, score_learners, score_trees
from siruos.engine.vote_counts import (
    VoteCounts,
    accuracy,
    clear_member,
    enter_votes,
    make_vote_counts,
    moa_f1,
)
from siruos.engine.votes import add_shares, share_votes
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, check_choice, checked_rule

_PLAIN, _RESAMPLING, _GLOBAL_COSTS, _LOCAL_COSTS = range(4)
_WARNING, _DRIFT = 0.01, 0.001
_COST_WINDOW = 10_000
_UNPROVEN = 0.01
"""The say of a tree whose score is undefined: 1, where scores are percentages."""


class _Policy(NamedTuple):
    variant: int
    trees: int
    poissons: Array
    says: Array
    vote_counts: VoteCounts
    adwins: Adwins
    recent_labels: Array
    recent_counts: Array


@inline
def _cost(policy: _Policy, label: int) -> float:
    """A class's cost, less the factor that all classes share."""
    return 1 / max(policy.recent_counts[label], 1)


@inline
def _predict(batch: Batch, row: int, ensemble: Ensemble, policy: _Policy) -> None:
    votes = ensemble.votes
    if policy.variant == _LOCAL_COSTS:
        for label in range(len(votes.scores)):
            log_cost = math.log(_cost(policy, label))
            for tree in range(policy.trees):
                votes.scores[label, tree] += log_cost
    share_votes(votes, policy.trees)
    add_shares(votes, policy.says, batch.probabilities, row)
    if policy.variant == _GLOBAL_COSTS:
        for label in range(len(votes.scores)):
            batch.probabilities[row, label] *= _cost(policy, label)
    decide(batch, row, ensemble.stream)


@inline
def _is_minority(policy: _Policy, label: int, learned: int) -> bool:
    """Add a label to the recent ones, and say whether another class has more of them."""
    place = learned % _COST_WINDOW
    policy.recent_counts[policy.recent_labels[place]] -= learned > _COST_WINDOW
    policy.recent_labels[place] = label
    policy.recent_counts[label] += 1
    outnumbered = False
    for count in policy.recent_counts:
        outnumbered |= count > policy.recent_counts[label]
    return outnumbered


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, policy = unpin(task)
    forest, stream, votes, _ = ensemble
    trees, adwins, size = pin(ensemble), pin(policy.adwins), policy.trees
    costly = policy.variant >= _GLOBAL_COSTS
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        read_row(stream, batch.values, row)
        score_trees(trees, 0, size)
        _predict(batch, row, ensemble, policy)
        label, weight = int(batch.labels[row]), batch.weights[row]
        if label == NO_CLASS:
            continue
        note_row(stream, label, weight)
        enter_votes(policy.vote_counts, votes.chosen, label, 1.0)

        seen, scale = stream.head[0], weight
        if policy.variant == _RESAMPLING:
            scale *= 1 - stream.class_weights[label] / seen.weight
        least = 1.0 if costly and _is_minority(policy, label, seen.learned) else 0.0
        draw_poissons(policy.poissons, forest.head[0].seed, seen.learned, votes.weights)
        for tree in range(size):
            votes.weights[tree] = max(votes.weights[tree], least) * scale
        for tree in range(size):
            in_background = (votes.weights[tree] > 0) & (forest.roots[size + tree] > 0)
            votes.weights[size + tree] = weight * in_background
        score_learners(trees, size, 2 * size)
        learn_trees(trees, 0, 2 * size, label)
        rescore_trees(trees, 0, size, label)

        for tree in range(size):
            if votes.weights[tree] > 0:
                events = watch_tree(trees, adwins, tree, label, _WARNING, _DRIFT)
                if events & REPLACED:
                    clear_member(policy.vote_counts, tree)
        for first in range(0, size, LANES):
            score = (
                moa_f1(policy.vote_counts, first) if costly else accuracy(policy.vote_counts, first)
            )
            say = where(score > 0.0, score, _UNPROVEN)
            store(policy.says, first, where(first_lanes(size - first), say, 0.0))
    return len(batch.labels)


class ARF(CompiledLearner):
    """The adaptive random forest: each tree is replaced by one grown in the background on drift.

    Parameters
    ----------
    trees
        The number of trees.
    lam
        The mean of the Poisson weights.
    field_share
        The share of the fields that each leaf sees.
    grace, delta
        As in `HoeffdingTree`.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.
    """

    _kernel = _advance
    _variant: int = _PLAIN

    def __init__(
        self,
        trees: int = 100,
        lam: float = 6,
        field_share: float = 0.6,
        grace: float = 50,
        delta: float = 0.01,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("trees", trees, 1, MAX_MEMBERS)
        check("lam", lam, 0.01, 100)
        check("field_share", field_share, 0.001, 1)
        shares = {"least_share": field_share, "most_share": field_share}
        rule = checked_rule(grace, delta, reshuffles=1, **shares)
        super().__init__([rule] * (2 * trees), memory_mb, seed, planted=trees)
        self.trees, self.lam, self.field_share = trees, lam, field_share
        self.grace, self.delta = grace, delta

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        policy = _Policy(
            variant=self._variant,
            trees=self.trees,
            poissons=poisson_table(np.full(self.trees, self.lam)),
            says=zeros("f4", padded(self.trees)),
            vote_counts=make_vote_counts(self.trees, self._layout.classes),
            adwins=make_adwins(2 * self.trees),
            recent_labels=zeros("u2", _COST_WINDOW * (self._variant >= _GLOBAL_COSTS)),
            recent_counts=zeros("i8", self._layout.classes),
        )
        return carry(policy, state)


class ARFRE(ARF):
    """`ARF` with resampling (Ferreira et al., 2019): weights shrink by the class's share."""

    _variant = _RESAMPLING


class CSARF(ARF):
    """The cost-sensitive `ARF` (Loezer et al., 2020).

    Every tree learns every minority row, votes count by the tree's F1, and each class costs the
    inverse of its share of the last 10,000 labels.

    Parameters
    ----------
    costs
        Whether costs apply to the sum of the votes (`global`) or to each vote (`local`). The
        other parameters are those of `ARF`.
    """

    _COSTS: ClassVar = {"global": _GLOBAL_COSTS, "local": _LOCAL_COSTS}

    def __init__(
        self,
        trees: int = 100,
        lam: float = 6,
        field_share: float = 0.6,
        grace: float = 50,
        delta: float = 0.01,
        costs: Literal["global", "local"] = "global",
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check_choice("costs", costs, self._COSTS)
        super().__init__(trees, lam, field_share, grace, delta, memory_mb, seed)
        self.costs, self._variant = costs, self._COSTS[costs]
