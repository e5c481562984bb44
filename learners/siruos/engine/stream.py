"""The row at hand, and what all members of a model share about the rows before it.

Kernels see fields in slots: first the numbers, then the categories, each padded to whole groups
of lanes. Every value of a categorical field has a cell, which indexes tables of counts.
"""

from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import carry, fill_corner, saved, zeros
from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.functions import TINY
from siruos.engine.gaussian import GAUSSIANS, MAX_WEIGHT, deviation, observe
from siruos.engine.lanes import (
    LANES,
    Lanes,
    groups_of,
    load,
    maximum,
    minimum,
    padded,
    single,
    store,
    to_bits,
    total,
    where,
)
from siruos.engine.soundness import require_like, require_within

MAX_MAGNITUDE = 1e17
"""A larger number counts as missing: its square would overflow a variance."""
OUTLIER_RATIO = 1e6
"""So does one this many times the field's largest so far, until such values keep coming."""

_HEAD = np.dtype(
    [
        ("learned", "i8"),
        ("weight", "f8"),
        ("floor_ratio", "f8"),
        ("numbers", "i8"),
        ("categoricals", "i8"),
    ]
)


class Batch(NamedTuple):
    """Rows going into a kernel, and their scores coming out."""

    values: Array
    labels: Array
    weights: Array
    late: Array
    probabilities: Array
    decisions: Array
    reasons: Array
    foreign: Array = None
    foreign_share: float = 1.0
    dry: bool = False


class Stream(NamedTuple):
    head: Array
    class_weights: Array
    overall: Array
    """Per group of numeric slots, the Gaussians of all classes together."""
    floors: Array
    """Per numeric slot, the least variance that a class may have."""
    gates: Array
    """Per numeric slot, the magnitude from which a value is an outlier, or 0 if unknown."""
    known: Array
    """Per categorical field, the number of categories learned so far."""
    columns: Array
    """Per slot, the input column."""
    first_cells: Array
    """Per categorical field, its first cell; then a spare cell, which missing values use."""
    values: Array
    """Per slot, the row's value, or NaN."""
    numbers: Array
    """Per numeric slot, the row's value, or 0."""
    singles: Array
    """Per slot, the row's value as a float32, or NaN."""
    sizes: Array
    """Per numeric slot, the magnitude of the row's value, even if it is an outlier."""
    codes: Array
    """Per slot, the row's category, or 0."""
    present: Array
    """Per group of slots, a bit for each value that the row has."""
    cells: Array
    """Per categorical field, the cell of the row's value."""
    overall_squares: Array
    """Per numeric slot, the row's `deviation`, for a class that has never seen that field."""
    overall_variances: Array


def make_stream(layout: Layout, floor_ratio: float = 1e-6) -> Stream:
    """An empty stream. A class's variance is at least `floor_ratio` of the field's."""
    bounds = np.array(layout.categories, np.int64)
    numeric, categorical = np.flatnonzero(bounds == 0), np.flatnonzero(bounds)
    numbers, categoricals = padded(len(numeric)), padded(len(categorical))
    stream = Stream(
        head=np.array([(0, 0, floor_ratio, len(numeric), len(categorical))], _HEAD),
        class_weights=zeros("f8", layout.classes),
        overall=zeros(GAUSSIANS, numbers // LANES),
        floors=zeros("f4", numbers),
        gates=zeros("f8", numbers),
        known=zeros("f4", categoricals),
        columns=zeros("u4", numbers + categoricals),
        first_cells=np.concatenate([[0], bounds[categorical].cumsum()]).astype("u4"),
        values=zeros("f8", numbers + categoricals + 1),
        numbers=zeros("f8", numbers),
        singles=zeros("f4", numbers + categoricals),
        sizes=zeros("f8", numbers),
        codes=zeros("u4", numbers + categoricals + 1),
        present=zeros("u1", groups_of(numbers + categoricals)),
        cells=zeros("u4", categoricals),
        overall_squares=zeros("f4", numbers),
        overall_variances=zeros("f4", numbers),
    )
    fill_corner(stream.columns, numeric)
    fill_corner(stream.columns[numbers:], categorical)
    stream.values[:] = np.nan
    stream.floors[:] = 1 / TINY
    stream.cells[:] = stream.first_cells[-1]
    return stream


def stream_state(stream: Stream) -> State:
    """What a stream has learned, for `restore_stream`."""
    return saved(stream, "head", "class_weights", "overall", "floors", "gates", "known")


def restore_stream(stream: Stream, state: State) -> None:
    """Continue from the state of a stream with the same or a smaller layout."""
    carry(stream, state, "head")
    stream.head[["learned", "weight"]] = state["head"][["learned", "weight"]]


def check_stream(stream: Stream, state: State) -> None:
    """Raise unless a stream was restored from a sound state with its own layout."""
    require_like(state, stream_state(stream))
    require_within(stream.head["learned"], 2**60, "counts")
    require_within(stream.class_weights, np.inf, "counts")
    bounds = np.diff(stream.first_cells)
    require_within(stream.known[: len(bounds)], bounds + 1, "categories")


def cell_count(stream: Stream) -> int:
    """The length of a table of counts: all categories and the spare cell."""
    return int(stream.first_cells[-1]) + 1


def moved_cells(old: Layout, stream: Stream) -> Array:
    """Where each cell of an earlier layout is now."""
    bounds = [bound for bound in old.categories if bound]
    starts = stream.first_cells[: len(bounds)]
    runs = [np.arange(start, start + bound) for start, bound in zip(starts, bounds, strict=True)]
    return np.concatenate([*runs, stream.first_cells[-1:]]).astype(np.intp)


@inline
def is_published(batch: Batch, row: int) -> bool:
    """Whether a row's decision counts as having been given out."""
    return not (batch.late[row] or batch.dry)


@inline
def read_row(stream: Stream, values: Array, row: int) -> None:
    """Make a row of a batch the row at hand."""
    head = stream.head[0]
    for slot in range(head.numbers):
        stream.values[slot] = values[row, stream.columns[slot]]
    screen_numbers(stream)
    first = len(stream.floors)
    for field in range(head.categoricals):
        code = values[row, stream.columns[first + field]]
        start = stream.first_cells[field]
        valid = 0 <= code < stream.first_cells[field + 1] - start
        stream.values[first + field] = code if valid else np.nan
        stream.codes[first + field] = int(code) if valid else 0
        stream.cells[field] = start + int(code) if valid else stream.first_cells[-1]
    for group in range(len(stream.overall), len(stream.present)):
        codes = single(load(stream.values, group * LANES))
        store(stream.singles, group * LANES, codes)
        stream.present[group] = to_bits(codes == codes)


@inline
def screen_numbers(stream: Stream) -> None:
    """Blank the numbers in `stream.values` that cannot be used, and mark the rest."""
    for group in range(len(stream.overall)):
        slot = group * LANES
        value, gate = load(stream.values, slot), load(stream.gates, slot)
        size = maximum(value, 0.0 - value)
        usable = size < where(gate > 0.0, gate, MAX_MAGNITUDE)
        store(stream.sizes, slot, size)
        store(stream.values, slot, where(usable, value, np.nan))
        store(stream.numbers, slot, where(usable, value, 0.0))
        store(stream.singles, slot, single(load(stream.values, slot)))
        stream.present[group] = to_bits(usable)
        square, variance = deviation(stream.overall[group], value, load(stream.floors, slot))
        store(stream.overall_squares, slot, square)
        store(stream.overall_variances, slot, variance)


@inline
def note_row(stream: Stream, label: int, weight: float) -> None:
    """Count the row at hand. It comes after the row is scored and before members learn it."""
    head = stream.head[0]
    head.learned += 1
    head.weight += weight
    stream.class_weights[label] += weight
    for group in range(len(stream.overall)):
        slot, overall = group * LANES, stream.overall[group]
        present, gate = has_values(stream, slot), load(stream.gates, slot)
        observe(overall, load(stream.numbers, slot), where(present, single(1), 0.0))
        store(overall.weight, 0, minimum(load(overall.weight, 0), MAX_WEIGHT))
        # A field that has never varied gets a huge floor, and so the same score in every class.
        variance = load(overall.variance, 0)
        floor = maximum(variance * head.floor_ratio, TINY)
        store(stream.floors, slot, where(variance > 0.0, floor, 1 / TINY))
        size = load(stream.sizes, slot)
        opened = where(size < MAX_MAGNITUDE, gate * 10.0, gate)
        gate = where(present, maximum(size * OUTLIER_RATIO, gate), opened)
        store(stream.gates, slot, minimum(gate, MAX_MAGNITUDE))
    for field in range(0, len(stream.known), LANES):
        codes = load(stream.singles, len(stream.floors) + field)
        store(stream.known, field, maximum(codes + 1.0, load(stream.known, field)))


@inline
def is_minority(stream: Stream, label: int) -> bool:
    """Whether another class has had more weight so far."""
    outweighed = False
    for weight in stream.class_weights:
        outweighed |= weight > stream.class_weights[label]
    return outweighed


@inline
def has_values(stream: Stream, slot: int) -> Lanes:
    """A mask of the values that the row has, from this slot on."""
    values = load(stream.singles, slot)
    return values == values


@inline
def is_complete(stream: Stream) -> bool:
    """Whether the row has every field."""
    count = single(0)
    for slot in range(0, len(stream.singles), LANES):
        count += where(has_values(stream, slot), single(1), 0.0)
    return total(count) == stream.head[0].numbers + stream.head[0].categoricals  # type: ignore[no-any-return]


@inline
def decide(batch: Batch, row: int, stream: Stream) -> None:
    """Turn the class scores in `batch.probabilities` into probabilities, and pick the highest.

    If no member has voted, the class shares stand in.
    """
    classes = len(stream.class_weights)
    mass = 0.0
    for label in range(classes):
        mass += batch.probabilities[row, label]
    if not mass > 0:
        mass = stream.head[0].weight
        for label in range(classes):
            batch.probabilities[row, label] = stream.class_weights[label]
    best, highest = NO_CLASS, 0.0
    for label in range(classes):
        score = batch.probabilities[row, label]
        if score > highest:
            best, highest = label, score
        batch.probabilities[row, label] = score / mass if score > 0 else 0.0
    batch.decisions[row] = best
