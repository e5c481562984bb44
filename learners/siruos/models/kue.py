"""The kappa updated ensemble (Cano and Krawczyk, 2020)."""

from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import fill_corner, zeros
from siruos.engine.chance import poisson_table
from siruos.engine.compiler import Array, kernel
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.ensemble import Ensemble, plant_trees
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import LANES, maximum, padded, store
from siruos.engine.memory import Memory, make_memory, recall, remember
from siruos.engine.stream import Batch, note_row, read_row
from siruos.engine.trees import score_trees, vote_on_row
from siruos.engine.vote_counts import VoteCounts, enter_votes, kappa, make_vote_counts
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, checked_rule


class _Policy(NamedTuple):
    says: Array
    chunk: Memory


@RowKernel
def _advance(task: Handle, start: int) -> int:
    """Score rows and collect them, until the chunk is full."""
    batch, ensemble, policy = unpin(task)
    forest, stream, _, _ = ensemble
    trees, size = pin(ensemble), len(forest.roots) - 1
    for row in range(start, len(batch.labels)):
        vote_on_row(trees, batch, row, size, policy.says, False)
        label = int(batch.labels[row])
        if label != NO_CLASS:
            note_row(stream, label, batch.weights[row])
            remember(policy.chunk, 0, batch, row, stream.head[0].learned)
            if policy.chunk.written[0] == policy.chunk.entries.shape[1]:
                return row + 1
    return len(batch.labels)


@kernel
def _measure(chunk: Batch, ensemble: Ensemble, counts: VoteCounts, kappas: Array) -> None:
    """Each tree's kappa on a chunk, or 0 where that is negative."""
    trees, size = pin(ensemble), len(ensemble.forest.roots)
    for row in range(len(chunk.labels)):
        read_row(ensemble.stream, chunk.values, row)
        score_trees(trees, 0, size, False)
        enter_votes(counts, ensemble.votes.chosen, int(chunk.labels[row]), 1.0)
    for first in range(0, size, LANES):
        store(kappas, first, maximum(kappa(counts, first), 0.0))


class KUE(CompiledLearner):
    """Trees on random subspaces that learn by chunks and vote by their kappa on the last one.

    Parameters
    ----------
    trees
        The number of trees.
    chunk
        The rows in a chunk. Until the first one ends, the model predicts by the class shares.
    grace, delta
        As in `HoeffdingTree`.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.
    """

    _kernel = _advance

    def __init__(
        self,
        trees: int = 100,
        chunk: int = 1000,
        grace: float = 100,
        delta: float = 0.01,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("trees", trees, 1, MAX_MEMBERS)
        check("chunk", chunk, 10, 100_000)
        rule = checked_rule(grace, delta, least_share=0)
        # The last place holds each chunk's candidate.
        super().__init__([rule] * (trees + 1), memory_mb, seed, planted=trees)
        self.trees, self.chunk, self.grace, self.delta = trees, chunk, grace, delta

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        says = zeros("f4", padded(self.trees))
        if state:
            fill_corner(says, state["says"])
        columns = len(self._layout.categories)
        if not state:
            # An empty chunk compiles the other kernels now, and not when the first one is full.
            self._teach_and_measure(recall(make_memory(1, 1, columns, None)))
        return _Policy(says, make_memory(1, self.chunk, columns, state.get("chunk")))

    def _follow_up(self) -> None:
        if self._policy.chunk.written[0] == self.chunk:
            self._learn_chunk(recall(self._policy.chunk))
            self._policy.chunk.written[0] = self._policy.chunk.entries["time"] = 0

    def _teach_and_measure(self, chunk: Batch) -> Array:
        """Teach a chunk to every tree, and give their kappas on it."""
        places = self.trees + 1
        self._teach(chunk, poisson_table(np.ones(places)), 0, places)
        kappas = zeros("f4", padded(places))
        _measure(chunk, self._ensemble, make_vote_counts(places, self._layout.classes), kappas)
        return kappas

    def _learn_chunk(self, chunk: Batch) -> None:
        candidate = self.trees
        plant_trees(self._ensemble, candidate, candidate + 1)
        kappas = self._teach_and_measure(chunk)
        forest, weakest = self._ensemble.forest, kappas[:candidate].argmin()
        if kappas[candidate] > kappas[weakest]:
            forest.roots[weakest], kappas[weakest] = forest.roots[candidate], kappas[candidate]
            forest.head["drifts"] += 1
        forest.roots[candidate] = 0
        self._policy.says[:candidate] = kappas[:candidate]
