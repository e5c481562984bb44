"""Running one kernel as two stages, so that two threads can share a stacking learner.

The trees never read what the stacker decides. They can therefore run ahead, and leave it what it
needs of each row on a ballot. Either way, each stage does the same arithmetic in the same order.
"""

from typing import NamedTuple

import numpy as np

from siruos.engine.compiler import Array, inline


class Stages(NamedTuple):
    """The parts of a kernel that are to run."""

    trees: bool
    stacker: bool
    ballots: Array
    """Per row, line and tree. With both stages in one call, they are not used."""


BOTH = Stages(True, True, np.empty((0, 0, 0)))


@inline
def hand_over(stages: Stages, row: int, line: int, figures: Array) -> None:
    """Put the trees' figures on a row's ballot, or take them from it."""
    if not stages.stacker:
        for tree in range(stages.ballots.shape[2]):
            stages.ballots[row, line, tree] = figures[tree]
    elif not stages.trees:
        for tree in range(stages.ballots.shape[2]):
            figures[tree] = stages.ballots[row, line, tree]
