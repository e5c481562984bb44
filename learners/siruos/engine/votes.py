"""What each member of an ensemble says of the row at hand. Members lie along the lanes."""

from typing import NamedTuple

from siruos.engine.arrays import zeros
from siruos.engine.compiler import Array, inline
from siruos.engine.functions import TINY, exp, log
from siruos.engine.lanes import (
    LANES,
    Lanes,
    double,
    load,
    maximum,
    padded,
    single,
    store,
    total,
    where,
)

NEVER = -1e300
"""The log score of a class that a member cannot vote for."""


class Votes(NamedTuple):
    priors: Array
    """Per class and member, the class's weight."""
    likelihoods: Array
    """Per class and member, the row's log likelihood, or NEVER."""
    leads: Array
    """Per member: negative if it votes for its majority class and not by Naive Bayes."""
    majority: Array
    bayes: Array
    chosen: Array
    """Per member, the class that it votes for: one of the two above."""
    scores: Array
    """Per class and member, the log score behind its vote."""
    shares: Array
    """Per class and member, its vote as a probability. Only `share_votes` fills this in."""
    weights: Array
    """Per member, the weight that it is to learn the row with."""


def make_votes(members: int, classes: int) -> Votes:
    """Room for the votes on one row."""
    width = padded(members)
    return Votes(
        priors=zeros("f4", classes, width),
        likelihoods=zeros("f8", classes, width),
        leads=zeros("f4", width),
        majority=zeros("f4", width),
        bayes=zeros("f4", width),
        chosen=zeros("f4", width),
        scores=zeros("f8", classes, width),
        shares=zeros("f4", classes, width),
        weights=zeros("f4", width),
    )


@inline
def count_votes(votes: Votes, start: int, stop: int) -> None:
    """Derive these members' votes from their priors and likelihoods. Ties go to the first class."""
    for first in range(start - start % LANES, stop, LANES):
        by_bayes = load(votes.leads, first) >= 0.0
        majority, bayes = single(0), single(0)
        heaviest, likeliest = single(0), double(NEVER)
        for label in range(len(votes.priors)):
            weight = load(votes.priors, (label, first))
            prior = where(weight > 0.0, double(log(maximum(weight, TINY))), NEVER)
            posterior = prior + load(votes.likelihoods, (label, first))
            store(votes.scores, (label, first), where(by_bayes, posterior, prior))
            majority = where(weight > heaviest, label, majority)
            bayes = where(posterior > likeliest, label, bayes)
            heaviest, likeliest = maximum(weight, heaviest), maximum(posterior, likeliest)
        store(votes.majority, first, majority)
        store(votes.bayes, first, bayes)
        store(votes.chosen, first, where(by_bayes, bayes, majority))


@inline
def best_score(votes: Votes, first: int) -> Lanes:
    """The highest log score of each member in a group."""
    best = double(NEVER / 2)
    for label in range(len(votes.scores)):
        best = maximum(load(votes.scores, (label, first)), best)
    return best


@inline
def share_votes(votes: Votes, members: int) -> None:
    """Turn the first members' scores into shares of 1. A member that knows nothing abstains."""
    for first in range(0, members, LANES):
        best, mass = best_score(votes, first), single(TINY)
        for label in range(len(votes.scores)):
            share = exp(single(load(votes.scores, (label, first)) - best))
            store(votes.shares, (label, first), share)
            mass += share
        scale = 1.0 / mass
        for label in range(len(votes.scores)):
            store(votes.shares, (label, first), load(votes.shares, (label, first)) * scale)


@inline
def add_shares(votes: Votes, says: Array, probabilities: Array, row: int) -> None:
    """Sum the shares of the first members into a row, each times its say."""
    for label in range(len(votes.shares)):
        mass = single(0)
        for first in range(0, len(says), LANES):
            mass += load(votes.shares, (label, first)) * load(says, first)
        probabilities[row, label] = total(mass)
