"""Leveraging bagging (Bifet et al., 2010) and online under-over-bagging (Wang and Pineau, 2016)."""

import abc
from typing import NamedTuple

import numpy as np

from siruos.engine.adwin import Adwins, make_adwins
from siruos.engine.arrays import carry
from siruos.engine.chance import draw_poissons, poisson_table
from siruos.engine.compiler import Array
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.drift import reset_worst
from siruos.engine.forest import is_short
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import padded
from siruos.engine.lessons import learn_trees
from siruos.engine.stream import is_minority, note_row
from siruos.engine.trees import rescore_trees, vote_on_row
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, checked_rule


class _Policy(NamedTuple):
    majority_poissons: Array
    minority_poissons: Array
    says: Array
    adwins: Adwins


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, policy = unpin(task)
    forest, stream, votes, _ = ensemble
    trees, adwins, size = pin(ensemble), pin(policy.adwins), len(forest.roots)
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        vote_on_row(trees, batch, row, size, policy.says)
        label, weight = int(batch.labels[row]), batch.weights[row]
        if label == NO_CLASS:
            continue
        note_row(stream, label, weight)
        rare = is_minority(stream, label)
        poissons = policy.minority_poissons if rare else policy.majority_poissons
        draw_poissons(poissons, forest.head[0].seed, stream.head[0].learned, votes.weights)
        for tree in range(size):
            votes.weights[tree] *= weight
        learn_trees(trees, 0, size, label)
        rescore_trees(trees, 0, size, label)
        reset_worst(trees, adwins, label)
    return len(batch.labels)


class _Bagging(CompiledLearner):
    _kernel = _advance

    def __init__(
        self, trees: int, grace: float, delta: float, memory_mb: float, seed: int | None
    ) -> None:
        check("trees", trees, 1, MAX_MEMBERS)
        super().__init__([checked_rule(grace, delta)] * trees, memory_mb, seed)
        self.trees, self.grace, self.delta = trees, grace, delta

    @abc.abstractmethod
    def _means(self) -> tuple[Array, Array]:
        """Each tree's mean weight for a row of the majority, and for one of a minority."""

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        majority, minority = map(poisson_table, self._means())
        says = np.ones(padded(self.trees), "f4")
        return carry(_Policy(majority, minority, says, make_adwins(self.trees)), state)


class LeveragingBagging(_Bagging):
    """Bagging with large Poisson weights. The worst tree is reset when any tree's errors rise.

    Parameters
    ----------
    trees
        The number of trees.
    lam
        The mean of the Poisson weights.
    grace, delta
        As in `HoeffdingTree`.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.
    """

    def __init__(
        self,
        trees: int = 100,
        lam: float = 6,
        grace: float = 200,
        delta: float = 1e-7,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("lam", lam, 0.01, 100)
        super().__init__(trees, grace, delta, memory_mb, seed)
        self.lam = lam

    def _means(self) -> tuple[Array, Array]:
        return (np.full(self.trees, self.lam),) * 2


class UnderOverBagging(_Bagging):
    """Bagging in which tree i of M has the mean weight i / M, and more for a minority.

    Parameters
    ----------
    rate
        How many times heavier a minority's rows are. The other parameters are those of
        `LeveragingBagging`.
    """

    def __init__(
        self,
        trees: int = 100,
        rate: float = 2,
        grace: float = 200,
        delta: float = 1e-7,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("rate", rate, 1, 100)
        super().__init__(trees, grace, delta, memory_mb, seed)
        self.rate = rate

    def _means(self) -> tuple[Array, Array]:
        means = np.arange(1, self.trees + 1) / self.trees
        return means, means * self.rate
