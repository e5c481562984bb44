"""Many Naive Bayes models that see the same rows with different weights.

They are the lanes of each statistic, so one instruction serves eight models.
"""

from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import fill_corner, zeros
from siruos.engine.compiler import Array, inline, routine, short_loops, unsigned
from siruos.engine.contract import Layout, State
from siruos.engine.functions import log_of, times
from siruos.engine.gaussian import GAUSSIANS, MAX_WEIGHT, deviation, halve, has_weight, observe
from siruos.engine.handles import Handle, unpin
from siruos.engine.lanes import (
    LANES,
    Lanes,
    double,
    groups_of,
    load,
    maximum,
    padded,
    single,
    store,
    to_bits,
    where,
)
from siruos.engine.stream import Stream, cell_count, moved_cells
from siruos.engine.votes import count_votes

_FACTORS = 4
"""So many weights can be multiplied without overflow. It divides LANES."""


class Bank(NamedTuple):
    priors: Array
    """Per class and model."""
    gaussians: Array
    """Per class, numeric field and group of models."""
    counts: Array
    """Per class, cell and model."""
    totals: Array
    """Per class, categorical field and model."""


def make_bank(models: int, stream: Stream, old: Layout, state: State | None) -> Bank:
    """A bank for this stream, which goes on from a state in an earlier layout if there is one."""
    classes, width = len(stream.class_weights), padded(models)
    numbers, categoricals = stream.head[["numbers", "categoricals"]].item()
    bank = Bank(
        priors=zeros("f4", classes, width),
        gaussians=zeros(GAUSSIANS, classes, numbers, groups_of(models)),
        counts=zeros("f4", classes, cell_count(stream), width),
        totals=zeros("f4", classes, categoricals, width),
    )
    if state:
        for name in "priors", "gaussians", "totals":
            fill_corner(getattr(bank, name), state[name])
        bank.counts[: old.classes, moved_cells(old, stream)] = state["counts"]
    return bank


@inline
def _odds(bank: Bank, stream: Stream, label: int, start: int, first: int) -> Lanes:
    """One over the chance of the row's categories in a few fields."""
    among, count = single(1), single(1)
    missing = stream.first_cells[-1]
    for step in range(_FACTORS):
        field = unsigned(start + step)
        if stream.cells[field] != missing:
            known = maximum(single(stream.known[field]), 1.0)
            among *= load(bank.totals, (label, field, first)) + known
            count *= load(bank.counts, (label, stream.cells[field], first)) + 1.0
    return among / count


@routine
def score_bank(models: Handle, start: int, stop: int) -> None:
    """Score a range of classes anew in every model, and count the votes."""
    short_loops()
    bank, stream, votes = unpin(models)
    head, width = stream.head[0], bank.priors.shape[1]
    for label in range(start, stop):
        for group in range(width // LANES):
            first, squares, odds = group * LANES, double(0), (single(1), single(0))
            for field in range(0, head.categoricals, _FACTORS):
                odds = times(odds, _odds(bank, stream, label, field, first))
            divisor = times((odds[0], 2.0 * odds[1]), odds[0])
            for slot in range(head.numbers):
                if not np.isnan(stream.values[slot]):
                    value, floor = double(stream.values[slot]), single(stream.floors[slot])
                    gaussians = bank.gaussians[label, slot, group]
                    square, variance = deviation(gaussians, value, floor)
                    seen = has_weight(gaussians)
                    squares += double(where(seen, square, stream.overall_squares[slot]))
                    divisor = times(divisor, where(seen, variance, stream.overall_variances[slot]))
            store(votes.priors, (label, first), load(bank.priors, (label, first)))
            store(votes.likelihoods, (label, first), -0.5 * (squares + double(log_of(divisor))))
    count_votes(votes, 0, width)


@routine
def learn_bank(models: Handle, weights: Array, label: int) -> None:
    """Teach the row to every model, each with its weight."""
    short_loops()
    bank, stream, _ = unpin(models)
    head = stream.head[0]
    for group in range(bank.priors.shape[1] // LANES):
        first = group * LANES
        weight = load(weights, first)
        for slot in range(head.numbers):
            if not np.isnan(stream.values[slot]):
                observe(bank.gaussians[label, slot, group], double(stream.values[slot]), weight)
        for field in range(head.categoricals):
            if not np.isnan(stream.values[len(stream.floors) + field]):
                cell = label, stream.cells[field], first
                store(bank.counts, cell, load(bank.counts, cell) + weight)
                place = label, field, first
                store(bank.totals, place, load(bank.totals, place) + weight)
        prior = load(bank.priors, (label, first)) + weight
        store(bank.priors, (label, first), prior)
        if to_bits(prior > MAX_WEIGHT):
            _halve_group(bank, group)


@inline
def _halve_group(bank: Bank, group: int) -> None:
    for label in range(len(bank.priors)):
        for slot in range(bank.gaussians.shape[1]):
            halve(bank.gaussians[label, slot, group])
        for model in range(group * LANES, (group + 1) * LANES):
            bank.priors[label, model] *= 0.5
            for cell in range(bank.counts.shape[1]):
                bank.counts[label, cell, model] *= 0.5
            for field in range(bank.totals.shape[1]):
                bank.totals[label, field, model] *= 0.5
