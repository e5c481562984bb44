"""Rows that are kept for waiting events, in as few bytes as hold them exactly."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.engine.contract import State
from siruos.labels.packing import Slots, fetch, pack, slots_of, span, unpack
from siruos.storage.sealed import Sealed

_OPEN_BYTES = 8 << 20
_OPEN_ROWS = 1 << 18
_REVISITED = 4
"""Older parts that are checked for dead rows whenever one is sealed."""


class Shelf:
    """A row for each of some slots, which are put in rising order.

    The newest rows lie in an open buffer. Older ones are sealed in parts that never change, each
    as wide as its own rows were. `blank` stands for whatever was never put.
    """

    def __init__(self, dtype: type, blank: Any) -> None:
        self._dtype = dtype
        self._blank: NDArray[Any] = np.array([blank], dtype)
        self._slots: Slots = np.empty(0, np.int64)
        self._rows: NDArray[Any] = np.empty((0, 0), dtype)
        self._size = 0
        self._floor = 0
        self._parts: list[Sealed] = []
        self._firsts: list[int] = []
        self._unchecked = self._turn = 0

    def put(self, slots: Slots, rows: NDArray[Any]) -> None:
        """Store one row, or one value, in each slot."""
        if not len(slots):
            return
        rows = rows[:, None] if rows.ndim == 1 else rows
        if self._size + len(slots) > len(self._slots) or rows.shape[1] != self._rows.shape[1]:
            self._make_room(*rows.shape)
        part = slice(self._size, self._size + len(slots))
        self._slots[part], self._rows[part], self._size = slots, rows, part.stop

    def take(self, slots: Slots, width: int) -> NDArray[Any]:
        """The first `width` values in each of these slots, which may come in any order."""
        found: NDArray[Any] = np.empty((len(slots), width), self._dtype)
        self.fill(found, slots, np.ones(len(slots), bool))
        return found

    def fill(self, out: NDArray[Any], slots: Slots, mask: NDArray[np.bool_]) -> None:
        """`take` the slots that a mask picks, into the same rows of `out`."""
        slots, older = np.ascontiguousarray(slots), np.empty(len(slots) + 1, np.int64)
        held = self._slots[: self._size]
        older = older[: fetch(held, self._rows, self._blank, slots, mask, out, older)]
        if len(older) and self._parts:
            for count in set(np.searchsorted(self._firsts, slots[older], "right").tolist()) - {0}:
                unpack(self._parts[count - 1], slots, older, out)

    def drop_before(self, slot: int) -> None:
        """Let go of earlier slots. They must not be taken again."""
        self._floor = slot
        if (dead := bisect_right(self._firsts, slot)) and span(self._parts[dead - 1])[1] >= slot:
            dead -= 1
        del self._parts[:dead], self._firsts[:dead]

    def thin(self, needed: Callable[[Slots], NDArray[np.bool_]]) -> None:
        """Pack again some parts whose rows are mostly dead, so that a few cannot pin the rest."""
        if not self._unchecked:
            return
        sealed, self._unchecked = min(self._unchecked, len(self._parts)), 0
        turns = range(self._turn, self._turn + _REVISITED * sealed)
        self._turn, count = turns.stop, len(self._parts)
        for index in {*range(count - sealed, count), *(turn % count for turn in turns)}:
            slots = slots_of(self._parts[index])
            if 0 < 2 * len(alive := slots[needed(slots)]) < len(slots):
                width = len(self._parts[index].arrays["first_row"])
                self._parts[index] = pack(alive, self.take(alive, width))
                self._firsts[index] = int(alive[0])

    def _make_room(self, count: int, width: int) -> None:
        start = int(self._slots[: self._size].searchsorted(self._floor))
        slots, rows = self._slots[start : self._size], self._rows[start : self._size]
        most = min(_OPEN_BYTES // max(width * rows.itemsize, 1), _OPEN_ROWS)
        if len(slots) and (len(slots) + count > most or width < rows.shape[1]):
            self._seal(pack(slots, rows))
            slots, rows = slots[:0], rows[:0, :0]
        size, kept = len(slots), rows[:, :width]
        room = max(min(4 * (size + count), most + most // 4), size + count)
        if room > len(self._slots) or width != self._rows.shape[1]:
            self._slots, self._rows = np.empty(room, np.int64), np.empty((room, width), self._dtype)
        self._slots[:size], self._rows[:size, : kept.shape[1]] = slots, kept
        self._rows[:size, kept.shape[1] :], self._size = self._blank, size

    def _seal(self, part: Sealed) -> None:
        self._parts.append(part)
        self._firsts.append(span(part)[0])
        self._unchecked += 1

    def get_state(self) -> State:
        held = slice(int(self._slots[: self._size].searchsorted(self._floor)), self._size)
        slots, rows = self._slots[held].copy(), self._rows[held].copy()
        return {"sealed": list(self._parts), "slots": slots, "rows": rows}

    def set_state(self, state: State) -> None:
        for part in state["sealed"]:
            self._seal(part)
        self._unchecked = 0
        self.put(state["slots"], state["rows"])
