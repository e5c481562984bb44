"""How well each member has voted: counts, and the scores that ensembles weigh votes by."""

from typing import NamedTuple

from siruos.engine.arrays import zeros
from siruos.engine.compiler import Array, inline
from siruos.engine.lanes import LANES, Lanes, double, load, padded, single, store, where


class Ledger(NamedTuple):
    """Each count is per class and member."""

    truths: Array
    votes: Array
    hits: Array


def make_ledger(members: int, classes: int) -> Ledger:
    """A ledger with nothing in it."""
    return Ledger(*(zeros("f8", classes, padded(members)) for _ in Ledger._fields))


@inline
def enter_votes(ledger: Ledger, chosen: Array, label: int, amount: float) -> None:
    """Count the members' votes on a row, or with -1 take them back. A vote of -1 is skipped."""
    for first in range(0, ledger.hits.shape[1], LANES):
        vote, place = load(chosen, first), (label, first)
        counted = where(vote >= 0.0, double(amount), 0.0)
        store(ledger.truths, place, load(ledger.truths, place) + counted)
        store(ledger.hits, place, load(ledger.hits, place) + where(vote == label, counted, 0.0))
        for other in range(len(ledger.votes)):
            added = where(vote == other, counted, 0.0)
            store(ledger.votes, (other, first), load(ledger.votes, (other, first)) + added)


@inline
def clear_member(ledger: Ledger, member: int) -> None:
    """Forget one member's votes."""
    for label in range(len(ledger.hits)):
        ledger.truths[label, member] = ledger.votes[label, member] = ledger.hits[label, member] = 0


@inline
def _sum(counts: Array, first: int) -> Lanes:
    result = double(0)
    for label in range(len(counts)):
        result += load(counts, (label, first))
    return result


@inline
def accuracy(ledger: Ledger, first: int) -> Lanes:
    """The accuracy of a group of members, or NaN for one with no votes."""
    return single(_sum(ledger.hits, first)) / single(_sum(ledger.truths, first))


@inline
def kappa(ledger: Ledger, first: int) -> Lanes:
    """Cohen's kappa of a group of members. It is 1 for one that was right on rows of one class."""
    rows, chance = _sum(ledger.truths, first), double(0)
    for label in range(len(ledger.hits)):
        chance += load(ledger.truths, (label, first)) * load(ledger.votes, (label, first))
    possible = rows * rows - chance
    agreement = single(_sum(ledger.hits, first) * rows - chance) / single(possible)
    return where(possible > 0.0, agreement, where(rows > 0.0, single(1), 0.0))


@inline
def moa_f1(ledger: Ledger, first: int) -> Lanes:
    """The harmonic mean of macro precision and recall. NaN unless each class is true and voted."""
    precision, recall = single(0), single(0)
    for label in range(len(ledger.hits)):
        hits = single(load(ledger.hits, (label, first)))
        precision += hits / single(load(ledger.votes, (label, first)))
        recall += hits / single(load(ledger.truths, (label, first)))
    return 2.0 * precision * recall / ((precision + recall) * len(ledger.hits))
