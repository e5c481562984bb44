"""Which fields make trees believe in a class.

Each split on a row's path changes the class's share of the weight, and its field gets the credit.
"""

from siruos.engine.compiler import Array, inline
from siruos.engine.forest import Forest
from siruos.engine.stream import Stream
from siruos.engine.trees import branch_taken

_LEAST_CREDIT = 0.15
"""A field is named only if it has this share of the strongest field's credit."""


@inline
def credit_path(
    forest: Forest, stream: Stream, tree: int, label: int, say: float, credits: Array
) -> None:
    """Add to each input column what its splits did for a class, on the way down one tree."""
    node = forest.roots[tree]
    below = branch_taken(forest, stream, node)
    while below != node:
        before = forest.tallies[node, label].weight / forest.nodes[node].weight
        after = forest.tallies[below, label].weight / forest.nodes[below].weight
        credits[stream.columns[forest.nodes[node].slot]] += say * (after - before)
        node, below = below, branch_taken(forest, stream, below)


@inline
def name_strongest(credits: Array, reasons: Array) -> None:
    """Write the columns with the most credit into `reasons`, and clear the credits."""
    least = 0.0
    for rank in range(len(reasons)):
        highest = least
        for column, credit in enumerate(credits):
            if credit > highest:
                reasons[rank], highest = column, credit
        if reasons[rank] >= 0:
            credits[reasons[rank]] = 0
            least = max(least, _LEAST_CREDIT * highest)
    for column in range(len(credits)):
        credits[column] = 0
