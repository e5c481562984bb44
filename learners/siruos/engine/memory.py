"""Recent rows, kept in rings so that new trees can be taught from them."""

from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import fill_corner, zeros
from siruos.engine.chance import draw_poissons
from siruos.engine.compiler import Array, inline, kernel
from siruos.engine.contract import State
from siruos.engine.ensemble import Ensemble
from siruos.engine.forest import is_short, next_seed
from siruos.engine.handles import pin
from siruos.engine.lessons import learn_trees
from siruos.engine.stream import Batch, Stream, read_row
from siruos.engine.trees import score_learners

_ENTRY = np.dtype([("time", "i8"), ("label", "i4"), ("weight", "f4")])


class Memory(NamedTuple):
    written: Array
    """Per ring, the number of rows that have been put in it."""
    entries: Array
    """Per ring and place. An empty place has time 0."""
    values: Array


def make_memory(rings: int, length: int, columns: int, state: State | None) -> Memory:
    """Rings of this length, which start with the newest rows of a saved memory."""
    memory = Memory(
        written=zeros("i8", rings),
        entries=zeros(_ENTRY, rings, length),
        values=np.full((rings, length, columns), np.nan),
    )
    if state:
        for ring, entries in enumerate(state["entries"]):
            kept = _in_order(entries)[-length:]
            memory.written[ring] = len(kept)
            memory.entries[ring, : len(kept)] = entries[kept]
            fill_corner(memory.values[ring], state["values"][ring, kept])
    return memory


def _in_order(entries: Array) -> Array:
    return np.argsort(entries["time"])[np.count_nonzero(entries["time"] == 0) :]


@inline
def remember(memory: Memory, ring: int, batch: Batch, row: int, time: int) -> None:
    """Put a labelled row in a ring, in place of its oldest if it is full."""
    place = memory.written[ring] % memory.entries.shape[1]
    memory.written[ring] += 1
    entry = memory.entries[ring, place]
    entry.time, entry.label, entry.weight = time, batch.labels[row], batch.weights[row]
    for column in range(memory.values.shape[2]):
        memory.values[ring, place, column] = batch.values[row, column]


@inline
def read_remembered(memory: Memory, ring: int, choice: int, stream: Stream) -> float:
    """Make one of a ring's rows the row at hand, by a random number. Return its weight."""
    written, length = memory.written[ring], memory.entries.shape[1]
    place = (written - 1 - choice % min(written, length)) % length
    read_row(stream, memory.values[ring], place)
    return memory.entries[ring, place].weight  # type: ignore[no-any-return]


def recall(memory: Memory) -> Batch:
    """The rows of all rings, oldest first."""
    entries = memory.entries.ravel()
    order = _in_order(entries)
    values = memory.values.reshape(len(entries), memory.values.shape[2])[order]
    labels, weights = entries["label"][order], entries["weight"][order].astype(float)
    return Batch(values, labels, weights, None, None, None, None)


@kernel
def teach(
    batch: Batch, ensemble: Ensemble, poissons: Array, first: int, stop: int, start: int
) -> int:
    """Teach recalled rows to a range of trees, until the pools run short. Return the next row."""
    forest, stream, votes, _ = ensemble
    trees = pin(ensemble)
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        read_row(stream, batch.values, row)
        draw_poissons(poissons, next_seed(forest), 0, votes.weights)
        for tree in range(stop - first - 1, -1, -1):
            votes.weights[first + tree] = votes.weights[tree] * batch.weights[row]
        score_learners(trees, first, stop)
        learn_trees(trees, first, stop, int(batch.labels[row]))
    return len(batch.labels)
