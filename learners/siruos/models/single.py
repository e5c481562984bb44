"""The two base learners, each on its own."""

from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.forest import NAIVE_BAYES, Rule, is_short
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lessons import learn_trees
from siruos.engine.stream import decide, note_row, read_row
from siruos.engine.trees import score_trees
from siruos.engine.votes import share_votes
from siruos.models.base import CompiledLearner, check, checked_rule


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, _ = unpin(task)
    forest, stream, votes, _ = ensemble
    tree = pin(ensemble)
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        read_row(stream, batch.values, row)
        score_trees(tree, 0, 1)
        share_votes(votes, 1)
        for label in range(len(votes.shares)):
            batch.probabilities[row, label] = votes.shares[label, 0]
        decide(batch, row, stream)
        label = int(batch.labels[row])
        if label != NO_CLASS:
            note_row(stream, label, batch.weights[row])
            votes.weights[0] = batch.weights[row]
            learn_trees(tree, 0, 1, label)
    return len(batch.labels)


class _Single(CompiledLearner):
    _kernel = _advance

    def __init__(self, rule: Rule, memory_mb: float, seed: int | None) -> None:
        super().__init__([rule], memory_mb, seed=0)
        vars(self)["seed"] = seed

    def _make_policy(self, old: Layout, state: State) -> tuple[()]:
        return ()


class HoeffdingTree(_Single):
    """A Hoeffding tree (Domingos and Hulten, 2000) with adaptive Naive Bayes leaves.

    Parameters
    ----------
    grace
        The weight that a leaf gains between attempts to split.
    delta
        The chance of a wrong split that the Hoeffding bound allows.
    tie
        The bound under which the best split is taken, however close the second is.
    memory_mb
        The memory budget.
    seed
        Unused, as nothing is drawn at random. Every learner takes one.
    """

    def __init__(
        self,
        grace: float = 200,
        delta: float = 1e-7,
        tie: float = 0.05,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("tie", tie, 0, 1)
        super().__init__(checked_rule(grace, delta, tie=tie), memory_mb, seed)
        self.grace, self.delta, self.tie = grace, delta, tie


class NaiveBayes(_Single):
    """Naive Bayes, with a Gaussian for each number and add-one counts for each category.

    Parameters
    ----------
    memory_mb
        The memory budget. The model's size is set by its fields and classes alone.
    seed
        Unused, as nothing is drawn at random. Every learner takes one.
    """

    def __init__(self, memory_mb: float = 128, seed: int | None = None) -> None:
        super().__init__(NAIVE_BAYES, memory_mb, seed)
