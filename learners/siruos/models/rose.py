"""ROSE, the robust online self-adjusting ensemble (Cano and Krawczyk, 2022).

The forest has four parts of equal size: the members, their challengers, and then the background
trees of both.
"""

import math
from typing import NamedTuple

import numpy as np

from siruos.engine.adwin import Adwins, make_adwins
from siruos.engine.arrays import carry, zeros
from siruos.engine.chance import poisson, poisson_table
from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.drift import REPLACED, WARNED, watch_tree
from siruos.engine.ensemble import plant_trees
from siruos.engine.forest import is_short
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import LANES, maximum, padded, store
from siruos.engine.lessons import learn_trees
from siruos.engine.memory import Memory, make_memory, recall, remember
from siruos.engine.stream import note_row
from siruos.engine.trees import rescore_trees, score_learners, vote_on_row
from siruos.engine.vote_counts import (
    VoteCounts,
    accuracy,
    clear_member,
    enter_votes,
    kappa,
    make_vote_counts,
)
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, checked_rule

_WARNING, _DRIFT = 1e-4, 1e-5
_DECAY = 0.99
_FIRST_SIZE = 0.5
"""As in the authors' code with two classes. From 0, a class's first row would weigh too much."""
_CONTEST = np.dtype([("rows_left", "i8"), ("wanted", "i8")])


class _Policy(NamedTuple):
    lam: float
    contest: Array
    """The rows until members and challengers are compared, and whether a warning asks for that."""
    class_sizes: Array
    merits: Array
    """Per member and challenger, kappa times accuracy over the window, or 0 if that is less."""
    says: Array
    vote_counts: VoteCounts
    past_labels: Array
    past_votes: Array
    """Per row of the window and tree, the vote that is counted, or -1."""
    adwins: Adwins
    recent: Memory


@inline
def _lambda(policy: _Policy, label: int) -> float:
    """Count a row of this class, and give the mean weight that makes up for its rarity."""
    largest = 0.0
    for other in range(len(policy.class_sizes)):
        size = _DECAY * policy.class_sizes[other] + (1 - _DECAY) * (other == label)
        policy.class_sizes[other] = max(size, 1e-30)
        largest = max(largest, size)
    return policy.lam * (1 + math.log(largest / policy.class_sizes[label]))


@inline
def _slide_window(policy: _Policy, chosen: Array, label: int, learned: int, voters: int) -> None:
    """Count the voters' votes in place of the oldest."""
    place = learned % len(policy.past_labels)
    past = policy.past_votes[place]
    enter_votes(policy.vote_counts, past, int(policy.past_labels[place]), -1.0)
    for tree in range(len(past)):
        past[tree] = chosen[tree] if tree < voters else -1
    policy.past_labels[place] = label
    enter_votes(policy.vote_counts, past, label, 1.0)


@inline
def _choose_says(policy: _Policy, size: int) -> None:
    """Members vote by their merits, or equally if none has any."""
    best = 0.0
    for tree in range(size):
        best = max(best, policy.merits[tree])
    for tree in range(size):
        policy.says[tree] = policy.merits[tree] if best > 0 else 1.0


@RowKernel
def _advance(task: Handle, start: int) -> int:
    """Score and learn rows, until a contest is to begin or end."""
    batch, ensemble, policy = unpin(task)
    forest, stream, votes, _ = ensemble
    trees, adwins, contest = pin(ensemble), pin(policy.adwins), policy.contest[0]
    size, key = len(forest.roots) // 4, forest.head[0].seed
    voters = 2 * size if contest.rows_left else size
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        vote_on_row(trees, batch, row, voters, policy.says)
        label, weight = int(batch.labels[row]), batch.weights[row]
        if label == NO_CLASS:
            continue
        note_row(stream, label, weight)
        learned, lam = stream.head[0].learned, _lambda(policy, label)
        remember(policy.recent, label, batch, row, learned)
        _slide_window(policy, votes.chosen, label, learned, voters)

        for tree in range(2 * size):
            drawn = weight * poisson(lam, key, 2 * size * learned + tree) if tree < voters else 0.0
            votes.weights[tree] = drawn
            votes.weights[2 * size + tree] = drawn * (forest.roots[2 * size + tree] > 0)
        score_learners(trees, 2 * size, 4 * size)
        learn_trees(trees, 0, 4 * size, label)
        rescore_trees(trees, 0, voters, label)

        warned = learned == 1
        for tree in range(voters):
            if votes.weights[tree] > 0:
                events = watch_tree(trees, adwins, tree, label, _WARNING, _DRIFT)
                warned |= (events & WARNED) > 0
                if events & REPLACED:
                    clear_member(policy.vote_counts, tree)
                    for place in range(len(policy.past_votes)):
                        policy.past_votes[place, tree] = -1
        for first in range(0, voters, LANES):
            merit = kappa(policy.vote_counts, first) * accuracy(policy.vote_counts, first)
            store(policy.merits, first, maximum(merit, 0.0))
        _choose_says(policy, size)
        if contest.rows_left:
            contest.rows_left -= 1
            if not contest.rows_left:
                return row + 1
        elif warned:
            contest.wanted = 1
            return row + 1
    return len(batch.labels)


class ROSE(CompiledLearner):
    """A small ensemble that a warning of drift sets against challengers taught from recent rows.

    Parameters
    ----------
    trees
        The number of trees.
    lam
        The mean Poisson weight of the largest class. Rarer classes get more.
    window
        The rows over which trees are judged, and the rows kept to teach challengers from.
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
        trees: int = 10,
        lam: float = 6,
        window: int = 500,
        grace: float = 200,
        delta: float = 1e-7,
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("trees", trees, 1, MAX_MEMBERS)
        check("lam", lam, 0.01, 100)
        check("window", window, 10, 100_000)
        rule = checked_rule(grace, delta, least_share=0.5)
        super().__init__([rule] * (4 * trees), memory_mb, seed, planted=trees)
        self.trees, self.lam, self.window, self.grace, self.delta = trees, lam, window, grace, delta

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        classes, voters = self._layout.classes, padded(2 * self.trees)
        kept, columns = max(self.window // max(classes, 2), 1), len(self._layout.categories)
        learned = int(self._ensemble.stream.head["learned"][0])
        policy = _Policy(
            lam=float(self.lam),
            contest=zeros(_CONTEST, 1),
            class_sizes=np.full(classes, _FIRST_SIZE * _DECAY**learned),
            merits=zeros("f4", voters),
            says=zeros("f4", padded(self.trees)),
            vote_counts=make_vote_counts(voters, classes),
            past_labels=zeros("i4", self.window),
            past_votes=np.full((self.window, voters), -1, "f4"),
            adwins=make_adwins(4 * self.trees),
            recent=make_memory(classes, kept, columns, state.get("recent")),
        )
        return carry(policy, state, "recent")

    def _follow_up(self) -> None:
        contest, size = self._policy.contest[0], self.trees
        if contest["wanted"]:
            plant_trees(self._ensemble, size, 2 * size)
            poissons = poisson_table(np.full(size, self.lam))
            self._teach(recall(self._policy.recent), poissons, size, 2 * size)
            contest["wanted"], contest["rows_left"] = 0, self.window
        elif self._ensemble.forest.roots[size] and not contest["rows_left"]:
            self._keep_the_best()

    def _keep_the_best(self) -> None:
        """End a contest: the best half of all trees become the members, and the rest go."""
        policy, forest, size = self._policy, self._ensemble.forest, self.trees
        best = np.sort(np.argsort(-policy.merits[: 2 * size], kind="stable")[:size])
        forest.head["drifts"] += np.count_nonzero(best >= size)
        for array in forest.roots, *policy.adwins[:3]:
            for half in np.split(array, 2):
                half[:size], half[size:] = half[best], 0
        for array, blank in (
            (policy.past_votes, -1),
            *((counts, 0) for counts in policy.vote_counts),
        ):
            array[:, :size], array[:, size:] = array[:, best], blank
        merits = policy.merits[best]
        policy.says[:size] = merits if merits.any() else 1
