"""The tables of values and of pairings under one budget, and the kernel's way through them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, State
from siruos.engine.handles import Handle, RowKernel, unpin
from siruos.entities import history
from siruos.entities.table import Store, Table, copy_records, place_keys, room_in
from siruos.entities.work import COMMONEST, Work, prepare
from siruos.errors import SiruosError
from siruos.options import MAX_CLASSES

PERIOD = 2_048
"""Steps between two looks at the budget. Values last seen in one period are equally stale."""
_PAIRINGS_SHARE = 1 / 8


class _Memory(NamedTuple):
    head: Array
    steps: Array
    now: Array
    """The time of the last event that was taken in."""
    tallies: Array
    values: Store
    pairings: Store


class _Bound(NamedTuple):
    work: Work
    values: Store
    pairings: Store
    prepare: Callable[[int], int]
    advance: Callable[[int], int]


class Recall:
    def __init__(self, megabytes: float) -> None:
        budget = megabytes * 2**20
        self.values = Table(history.VALUE, budget * (1 - _PAIRINGS_SHARE))
        self.pairings = Table(history.PAIRING, budget * _PAIRINGS_SHARE)
        self.head = np.zeros(1, history.HEAD)
        self.head["now"], self.head["ordinary"] = np.nan, NO_CLASS
        self.forgotten = 0
        """The values that have given way for lack of room."""
        self._steps, self._now = np.zeros(1, np.int64), np.zeros(1)
        self._tallies = np.zeros(MAX_CLASSES, np.int64)
        self._bound: _Bound | None = None

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.pairings.nbytes

    def prepare(self, work: Work) -> None:
        """Begin the events' rows, and write their traces."""
        self._bind(work).prepare(0)

    def advance(self, work: Work) -> None:
        """Write the events' features and, unless it is dry, remember the events and the labels."""
        step, size = 0, len(work.labels)
        while step < size:
            before, step = self._steps.item(), self._bind(work).advance(step)
            if before < (steps := self._steps.item()) and not steps % PERIOD:
                self.forgotten += self.values.trim()
                self.pairings.trim()
            elif step < size:
                self.values.make_room(work.value_rows.shape[1])
                self.pairings.make_room(work.pairs.shape[1])

    def _bind(self, work: Work) -> _Bound:
        """The kernels stay bound while the same arrays are used, as for one event after another."""
        bound, values, pairings = self._bound, self.values.store, self.pairings.store
        if bound and bound.work is work and bound.values is values and bound.pairings is pairings:
            return bound
        memory = _Memory(self.head, self._steps, self._now, self._tallies, values, pairings)
        kernels = prepare.bind(self.head, work), _advance.bind(memory, work)
        self._bound = _Bound(work, values, pairings, *kernels)
        return self._bound

    def get_state(self) -> State:
        return {
            "values": self.values.get_state(),
            "pairings": self.pairings.get_state(),
            "head": self.head.copy(),
            "tallies": self._tallies.copy(),
            "steps": self._steps.item(),
            "forgotten": self.forgotten,
            "now": self._now.item(),
        }

    def set_state(self, state: State) -> None:
        self.values.set_state(state["values"])
        self.pairings.set_state(state["pairings"])
        self.head[:], self._tallies[:] = state["head"], state["tallies"]
        self._steps[0], self._now[0] = int(state["steps"]), float(state["now"])
        self.forgotten = int(state["forgotten"])
        if not NO_CLASS <= self.head["ordinary"][0] < MAX_CLASSES:
            raise SiruosError("The entity memory names a class that there is not.")


@inline
def _tally(tallies: Array, labels: Array, ordinary: int) -> tuple[int, int]:
    """Count labels, up to one that makes another class twice as common. That one stands alone."""
    for step, label in enumerate(labels):
        if 0 <= label < len(tallies):
            if ordinary == NO_CLASS or tallies[label] >= 2 * tallies[ordinary]:
                if step:
                    return step, ordinary
                tallies[label] += 1
                return 1, label
            tallies[label] += 1
    return len(labels), ordinary


@inline
def _follow_classes(memory: _Memory, labels: Array, ordinary: int) -> int:
    """How many of these steps share an ordinary class: at least one.

    Unless it is given, it is the commonest. When another takes its place, what was counted as
    a positive was none, so the label history starts again.
    """
    head, count = memory.head[0], len(labels)
    if ordinary == COMMONEST:
        count, ordinary = _tally(memory.tallies, labels, head.ordinary)
    if head.ordinary != ordinary and head.ordinary != NO_CLASS:
        head.labelled = head.positives = 0
        for value in memory.values.records:
            history.forget_labels(value)
    head.ordinary = ordinary
    return count


@inline
def _steps_that_fit(memory: _Memory, work: Work) -> int:
    """Before the next look at the budget, and even if all their keys are new."""
    steps: int = PERIOD - memory.steps[0] % PERIOD
    if work.value_rows.shape[1]:
        steps = min(steps, room_in(memory.values) // work.value_rows.shape[1])
    if work.pairs.shape[1]:
        steps = min(steps, room_in(memory.pairings) // work.pairs.shape[1])
    return steps


@RowKernel
def _advance(handle: Handle, step: int) -> int:
    """Take steps until they end, a period ends, or a table needs room."""
    memory, work = unpin(handle)
    dry, size = work.dry[0], len(work.labels)
    values = work.value_copies if dry else memory.values.records
    pairings = work.pairing_copies if dry else memory.pairings.records
    event = work.next_event[0] if step else 0
    while step < size:
        stop = size if dry else min(size, step + _steps_that_fit(memory, work))
        if stop == step:
            break
        if not dry:
            stop = step + _follow_classes(memory, work.labels[step:stop], work.ordinary[0])
        end = event
        for is_event in work.is_event[step:stop]:
            end += is_event
        part = history.Turns(
            work.is_event[step:stop],
            work.labels[step:stop],
            work.retracted[step:stop],
            work.trace_times[step:stop, 0],
            work.value_rows[step:stop],
            work.pairing_rows[event:end],
            work.measures[event:end],
            work.out[event:end],
        )
        keys, pairs = work.traces[step:stop, 1:], work.pairs[event:end]
        if dry:
            copy_records(memory.values, keys, values, part.values)
            copy_records(memory.pairings, pairs, pairings, part.pairings)
        else:
            place_keys(memory.values, keys, part.values)
            place_keys(memory.pairings, pairs, part.pairings)
        period, wiring = 1 + memory.steps[0] // PERIOD, work.scheme.wiring
        now = history.advance(memory.head, wiring, values, pairings, part, memory.now[0], period)
        if dry:
            return stop
        memory.now[0], memory.steps[0] = now, memory.steps[0] + stop - step
        step, event = stop, end
        if memory.steps[0] % PERIOD == 0:
            break
    work.next_event[0] = event
    return step
