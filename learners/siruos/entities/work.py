"""Consecutive steps as the memory's kernels take them, and the kernel that prepares the events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS
from siruos.engine.handles import Handle, RowKernel, unpin
from siruos.entities import history
from siruos.entities.plan import Stage
from siruos.reading.hashes import hash_key

COMMONEST = -2
"""In place of the ordinary class: the labels are to show which it is."""
_DAY, _THURSDAY = 86_400, 3
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Scheme(NamedTuple):
    """Where things stand, for one stage and one layout of the encoder."""

    wiring: history.Wiring
    salts: Array
    """For each entity and then each context, the hash of its name."""
    uses: Array
    """For each of those, which of the stage's `fields` its key is made of."""
    pairs: Array
    calendar: Array
    own: Array
    """Each of the encoder's columns in an enriched row."""
    hidden: Array
    measures: Array
    """The encoder's column for each measure, or -1."""


def make_scheme(stage: Stage, own: Array, hidden: Array, measures: Array) -> Scheme:
    salts = np.array([hash_key(name) for name in stage.entities + stage.contexts], np.uint64)
    parts = [*(name.split("+") for name in stage.entities), *([name] for name in stage.contexts)]
    uses = np.array([[field in own for field in stage.fields] for own in parts], bool, ndmin=2)
    return Scheme(stage.wiring, salts, uses, stage.pairs, stage.calendar, own, hidden, measures)


class Work(NamedTuple):
    """Every array is C-contiguous."""

    scheme: Scheme
    dry: Array
    """Whether each event is only told what it would be if it came next."""
    ordinary: Array
    """The class that is no positive, or COMMONEST."""
    next_event: Array
    # For each step:
    is_event: Array
    labels: Array
    retracted: Array
    traces: Array
    """The time of its event, then that event's key for each entity."""
    trace_times: Array
    """The same memory as floats."""
    value_rows: Array
    # For each event:
    values: Array
    hashes: Array
    """Of each of the stage's `fields`. The key of a missing value is 0."""
    times: Array
    out: Array
    keys: Array
    pairs: Array
    pairing_rows: Array
    measures: Array
    value_copies: Array
    pairing_copies: Array


def make_work(
    scheme: Scheme,
    steps: Sequence[NDArray[Any]] | None,
    traces: Array,
    values: Array,
    hashes: Array,
    times: Array,
    out: Array,
) -> Work:
    """`steps` are `is_event`, `labels` and `retracted`. Without them, the work is dry."""
    events, keys, pairs = len(times), traces.shape[1] - 1, len(scheme.pairs)
    copies = events if steps is None else 0
    is_event, labels, retracted = steps or (np.ones(events), *np.full((2, events), NO_CLASS))
    return Work(
        scheme,
        np.array([steps is None]),
        np.array([COMMONEST]),
        np.zeros(1, np.int64),
        np.ascontiguousarray(is_event, bool),
        np.ascontiguousarray(labels, np.int32),
        np.ascontiguousarray(retracted, np.int32),
        traces,
        traces.view(np.float64),
        np.empty((len(traces), keys), np.int32),
        np.ascontiguousarray(values),
        np.ascontiguousarray(hashes),
        np.ascontiguousarray(times),
        out,
        np.empty(len(scheme.salts), np.uint64),
        np.empty((events, pairs), np.uint64),
        np.empty((events, pairs), np.int32),
        np.empty((events, len(scheme.measures))),
        np.empty(copies * keys, history.VALUE),
        np.empty(copies * pairs, history.PAIRING),
    )


@inline
def _joined(first: Any, second: Any) -> Any:
    if first == 0 or second == 0:
        return np.uint64(0)
    mixed = ((first * _ODD) ^ second) * _ODD
    return max(mixed ^ (mixed >> np.uint64(32)), np.uint64(1))


@inline
def _make_keys(scheme: Scheme, hashes: Array, keys: Array, pairs: Array) -> None:
    for number in range(len(keys)):
        keys[number] = scheme.salts[number]
        for field in range(len(hashes)):
            if scheme.uses[number, field]:
                keys[number] = _joined(keys[number], hashes[field])
    for number in range(len(pairs)):
        first = _joined(np.uint64(number + 1), keys[scheme.pairs[number, 0]])
        pairs[number] = _joined(first, keys[scheme.pairs[number, 1]])


@inline
def _widen(scheme: Scheme, values: Array, time: float, out: Array) -> None:
    """An encoded row in the enriched layout, with no feature but the calendar's."""
    out[:] = np.nan
    for column in range(len(values)):
        out[scheme.own[column]] = values[column]
    for column in scheme.hidden:
        out[column] = np.nan
    if scheme.calendar[0] >= 0 and abs(time) < 1e15:
        out[scheme.calendar[0]] = time % _DAY // 225 / 16
        out[scheme.calendar[1]] = (time // _DAY + _THURSDAY) % 7


@RowKernel
def prepare(handle: Handle, _: int) -> int:
    """Begin each event's row, and write its trace."""
    head, work = unpin(handle)
    scheme, event = work.scheme, 0
    for step in range(len(work.is_event)):
        if not work.is_event[step]:
            continue
        values, time = work.values[event], work.times[event]
        _widen(scheme, values, time, work.out[event])
        if len(scheme.salts):
            work.trace_times[step, 0] = history.steady(head[0], time, work.dry[0])
            _make_keys(scheme, work.hashes[event], work.keys, work.pairs[event])
            for entity in range(len(scheme.wiring.value_columns)):
                work.traces[step, 1 + entity] = work.keys[entity]
            for number, column in enumerate(scheme.measures):
                work.measures[event, number] = values[column] if column >= 0 else np.nan
        event += 1
    return len(work.is_event)
