"""KUE, ROSE and CSARF, written plainly, for streams on which no drift detector fires.

They draw the engine's random numbers, so that they can be compared with it row by row.
"""

import math
from collections import Counter, deque

import numpy as np
from scipy.stats import poisson

from tests.engine.reference import Bayes, History, Tree, first_best, probabilities
from tests.engine.reference_adaptive import mix


def uniform(key, counter):
    return (mix(key, counter) >> 8) / 2**24


def draw(mean, key, counter):
    return int(poisson._ppf(uniform(key, counter), mean))


class SubspaceTree(Tree):
    """Sees a share of the fields. With `reshuffles`, each new leaf draws its own."""

    def __init__(self, owner, seed, share, inherited=()):
        super().__init__(owner.history, owner.classes, inherited, owner.grace, owner.delta)
        self.owner, self.seed, self.share = owner, seed, share
        count, self.fields = len(owner.history.categories), []
        wanted = max(1, math.ceil(share * count - 1e-3))
        for field in range(count):
            if uniform(seed, field) * (count - field) < wanted - len(self.fields):
                self.fields.append(field)

    def likelihood(self, row, label):
        seen = [value if field in self.fields else math.nan for field, value in enumerate(row)]
        return super().likelihood(seen, label)

    def candidates(self, field):
        return super().candidates(field) if field in self.fields else [(None, [self.observed])]

    def try_split(self):
        super().try_split()
        owner = self.owner
        self.children = self.children and [
            SubspaceTree(
                owner, owner.next_seed() if owner.reshuffles else self.seed, self.share, one.weights
            )
            for one in self.children
        ]

    def vote(self, row):
        return first_best(self.scores(row))


def kappa_and_accuracy(pairs):
    """Of pairs of a vote and a label."""
    votes, labels = map(Counter, zip(*pairs, strict=True))
    right = np.mean([vote == label for vote, label in pairs])
    by_chance = sum(votes[one] * labels[one] for one in labels) / len(pairs) ** 2
    return (right - by_chance) / (1 - by_chance) if by_chance < 1 else 1, right


class Ensemble:
    reshuffles = False

    def __init__(self, layout, trees, seed):
        self.history, self.classes = History(layout.categories), layout.classes
        self.seed, self.draws, self.counts = seed, 0, np.zeros(layout.classes)
        self.trees, self.says = [self.new_tree() for _ in range(trees)], [0] * trees

    def next_seed(self):
        self.draws += 1
        return mix(~self.seed, self.draws)

    def new_tree(self):
        (least, most), seed = self.shares, self.next_seed()
        return SubspaceTree(self, seed, least + uniform(seed, -1) * (most - least))

    def costs(self):
        return 1

    def step(self, row, label):
        """The probabilities for a row, which is then learned."""
        shares = [probabilities(tree.scores(row), self.classes) for tree in self.trees]
        said = np.dot(self.says, shares[: len(self.says)]) * self.costs()
        said = said if said.any() else self.counts.copy()
        votes, leaves = [tree.vote(row) for tree in self.trees], self.reach(self.trees, row)
        self.history.add(row)
        self.counts[label] += 1
        self.learn(row, label, votes, leaves)
        return said / (said.sum() or 1)

    def reach(self, trees, row):
        """Each tree's leaf, with its vote by Naive Bayes."""
        return [(leaf := tree.leaf(row), first_best(Bayes.scores(leaf, row))) for tree in trees]

    def teach(self, leaves, row, label, weights):
        for (leaf, vote), weight in zip(leaves, weights, strict=True):
            if weight:
                leaf.teach(row, label, weight, vote)

    def teach_all(self, trees, rows, mean):
        for row, label in rows:
            key = self.next_seed()
            weights = [draw(mean, key, place) for place in range(len(trees))]
            self.teach(self.reach(trees, row), row, label, weights)


class Kue(Ensemble):
    """With chunks of 200."""

    shares, grace, delta = (0, 1), 100, 0.01
    chunk = ()

    def learn(self, row, label, votes, leaves):
        self.chunk += ((row, label),)
        if len(self.chunk) < 200:
            return
        trees = [*self.trees, self.new_tree()]
        self.teach_all(trees, self.chunk, 1)
        *self.says, candidate = [
            max(kappa_and_accuracy([(tree.vote(x), y) for x, y in self.chunk])[0], 0)
            for tree in trees
        ]
        if candidate > self.says[weakest := np.argmin(self.says)]:
            self.trees[weakest], self.says[weakest] = trees[-1], candidate
        self.chunk = ()


class Rose(Ensemble):
    """With a window of 200. Only the first row starts a contest."""

    shares, grace, delta = (0.5, 1), 200, 1e-7

    def __init__(self, layout, trees, seed):
        super().__init__(layout, trees, seed)
        self.sizes = np.full(layout.classes, 0.5)
        self.records = [deque(maxlen=200) for _ in range(2 * trees)]

    def learn(self, row, label, votes, leaves):
        size, learned = len(self.says), int(self.counts.sum())
        self.sizes = 0.99 * self.sizes + 0.01 * (np.arange(self.classes) == label)
        mean = 6 * (1 + math.log(self.sizes.max() / self.sizes[label]))
        weights = [draw(mean, self.seed, 2 * size * learned + one) for one in range(len(votes))]
        self.teach(leaves, row, label, weights)
        merits = []
        for record, vote in zip(self.records, votes, strict=False):
            record.append((vote, label))
            merits.append(max(math.prod(kappa_and_accuracy(record)), 0))
        if learned == 1:
            self.trees += [self.new_tree() for _ in range(size)]
            self.teach_all(self.trees[size:], [(row, label)], 6)
        elif learned == 201:
            best = sorted(np.argsort(np.negative(merits), kind="stable")[:size])
            self.trees, self.records, merits = (
                [each[one] for one in best] for each in (self.trees, self.records, merits)
            )
        self.says = merits[:size] if any(merits[:size]) else [1] * size


class Csarf(Ensemble):
    """With global costs, at most eight trees and fewer than 10,000 rows."""

    shares, grace, delta, reshuffles = (0.6, 0.6), 50, 0.01, True

    def __init__(self, layout, trees, seed):
        super().__init__(layout, trees, seed)
        self.confusions = np.zeros((trees, layout.classes, layout.classes))

    def costs(self):
        return 1 / np.maximum(self.counts, 1)

    def learn(self, row, label, votes, leaves):
        least, learned = int(self.counts[label] < self.counts.max()), int(self.counts.sum())
        weights = [max(draw(6, self.seed, 8 * learned + one), least) for one in range(len(votes))]
        self.teach(leaves, row, label, weights)
        for place, (confusion, vote) in enumerate(zip(self.confusions, votes, strict=True)):
            confusion[label, vote] += 1
            with np.errstate(invalid="ignore"):
                precision, recall = (
                    np.mean(confusion.diagonal() / confusion.sum(a)) for a in (0, 1)
                )
                f1 = 2 * precision * recall / (precision + recall)
            self.says[place] = f1 if f1 > 0 else 0.01
