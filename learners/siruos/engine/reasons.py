"""Which fields make trees believe in a class.

Each split on a row's path changes the class's share of the weight, and its field gets the credit.
"""

import numpy as np

from siruos.engine.compiler import Array, Record, inline
from siruos.engine.contract import NO_CLASS
from siruos.engine.forest import Forest
from siruos.engine.lanes import LANES
from siruos.engine.stream import Batch, Stream
from siruos.engine.trees import branch_taken

_LEAST_CREDIT = 0.15
"""A field is named only if it has this share of the strongest field's credit."""


@inline
def credit_path(
    forest: Forest, stream: Stream, tree: int, label: int, say: float, credits: Array
) -> None:
    """Add to each input column what its splits did for a class, on the way down one tree."""
    node = forest.roots[tree]
    below = branch_taken(forest, stream, node, True, True)
    while below != node:
        before = forest.tallies[node, label].weight / forest.nodes[node].weight
        after = forest.tallies[below, label].weight / forest.nodes[below].weight
        credits[stream.columns[forest.nodes[node].slot]] += say * (after - before)
        node, below = below, branch_taken(forest, stream, below, True, True)


@inline
def wants_reasons(batch: Batch, row: int, common: int) -> bool:
    """Whether a row's decision is an alert that someone will see."""
    is_alert = batch.decisions[row] != NO_CLASS and batch.decisions[row] != common
    return is_alert and batch.reasons.shape[1] > 0 and not batch.late[row]


@inline
def scale_credits(credits: Array, whole: float) -> None:
    """Drop the credits that speak against a class, and make the others sum to `whole`."""
    mass = 1e-30
    for credit in credits:
        mass += max(credit, 0.0)
    for column, credit in enumerate(credits):
        credits[column] = max(credit, 0.0) * (whole / mass)


@inline
def name_strongest(credits: Array, stream: Stream, reasons: Array) -> None:
    """Describe the columns with the most credit in `reasons`, and clear the credits."""
    scale_credits(credits, 1.0)
    for reason in reasons:
        highest = _LEAST_CREDIT * reasons[0].share
        for column, credit in enumerate(credits):
            if credit > highest:
                reason.column, highest = column, credit
        if reason.column >= 0:
            reason.share, credits[reason.column] = highest, 0
            _compare_with_usual(stream, reason)
    for column in range(len(credits)):
        credits[column] = 0


@inline
def _compare_with_usual(stream: Stream, reason: Record) -> None:
    reason.usual = np.nan
    for slot in range(stream.head[0].numbers):
        if stream.columns[slot] == reason.column:
            value, usual = stream.values[slot], stream.overall[slot // LANES].mean[slot % LANES]
            reason.usual, reason.direction = usual, int(value > usual) - int(value < usual)
