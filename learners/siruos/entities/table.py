"""Records by 64-bit key, which forget the stalest when there are too many."""

from typing import Any, NamedTuple

import numpy as np

from siruos.engine.compiler import Array, inline, kernel
from siruos.errors import SiruosError

ABSENT = -1
_FULLEST = 0.7
_INDEX_BYTES = 12
"""The most that the index takes for one record."""


class Store(NamedTuple):
    """A table as kernels see it. It is replaced whenever one of its arrays moves."""

    index: Array
    records: Array
    size: Array


class Table:
    """The records lie in order of arrival. Their type has the fields `key` and `seen`.

    The index is open addressing over record numbers, which count from 1 there.
    """

    def __init__(self, dtype: np.dtype[Any], budget: float) -> None:
        self.limit = int(budget / (dtype.itemsize + _INDEX_BYTES))
        self.store = Store(np.zeros(16, np.int32), np.zeros(0, dtype), np.zeros(1, np.int64))

    @property
    def records(self) -> Array:
        return self.store.records

    @property
    def size(self) -> int:
        return int(self.store.size[0])

    @property
    def nbytes(self) -> int:
        return int(self.records.nbytes + self.store.index.nbytes)

    def make_room(self, count: int) -> None:
        """For so many new keys."""
        size = self.size
        if size + count > len(self.records):
            # In place: the allocator moves a large block's pages without holding two copies.
            self.records.resize(size + max(count, 64, size // 64), refcheck=False)
            self.store = Store(*self.store)
        if size + count > int(_FULLEST * len(self.store.index)):
            self._reindex(count)

    def trim(self) -> int:
        """If over the limit, forget the stalest down to seven eighths of it. Gives their number."""
        if self.size <= self.limit:
            return 0
        excess = self.size - self.limit * 7 // 8
        seen = self.records["seen"][: self.size]
        edge = np.partition(seen, excess - 1)[excess - 1]
        kept = seen > edge
        tied = np.flatnonzero(seen == edge)
        kept[tied[excess - np.count_nonzero(seen < edge) :]] = True
        _compact(self.records, kept)
        self.store.size[0] -= excess
        self.records[self.size :] = np.zeros(1, self.records.dtype)
        self._reindex()
        return excess

    def get_state(self) -> Array:
        # As bytes, since NumPy copies records one field at a time.
        return self.records[: self.size].view(np.uint8).copy()

    def set_state(self, state: Array) -> None:
        dtype = self.records.dtype
        if state.dtype != np.uint8 or state.ndim != 1 or len(state) % dtype.itemsize:
            raise SiruosError("The entity memory's records have the wrong size.")
        records = np.empty(len(state) // dtype.itemsize, dtype)
        records.view(np.uint8)[:] = state
        self.store = self.store._replace(records=records, size=np.array([len(records)]))
        self._reindex()

    def _reindex(self, more: int = 2) -> None:
        index = np.zeros(max(16, 1 << int((self.size + more) / _FULLEST).bit_length()), np.int32)
        _enter(index, self.records, self.size)
        self.store = self.store._replace(index=index)


@inline
def room_in(store: Store) -> int:
    return min(len(store.records), int(_FULLEST * len(store.index))) - store.size[0]  # type: ignore[no-any-return]


@inline
def _probe(store: Store, key: Any) -> int:
    """Where in the index a key is, or would go."""
    index, mask = store.index, len(store.index) - 1
    place = np.int64(key >> np.uint64(20)) & mask
    while index[place] and store.records[index[place] - 1].key != key:
        place = (place + 1) & mask
    return place  # type: ignore[return-value]


@kernel
def place_keys(store: Store, keys: Array, rows: Array) -> None:
    """Each key's record, which is blank if the key is new. The key 0 is ABSENT. It needs room."""
    for row in range(len(keys)):
        for column, key in enumerate(keys[row]):
            if key == 0:
                rows[row, column] = ABSENT
                continue
            place = _probe(store, key)
            if not store.index[place]:
                store.records[store.size[0]].key = key
                store.index[place] = store.size[0] = store.size[0] + 1
            rows[row, column] = store.index[place] - 1


@inline
def copy_records(store: Store, keys: Array, copies: Array, rows: Array) -> None:
    """What `place_keys` would give, with a record of its own for each key. Nothing changes."""
    copies.view(np.uint8)[:] = 0
    for row in range(len(keys)):
        for column, key in enumerate(keys[row]):
            number = row * keys.shape[1] + column
            rows[row, column] = number if key else ABSENT
            found = store.index[_probe(store, key)]
            if found:
                copies[number] = store.records[found - 1]


@kernel
def _enter(index: Array, records: Array, size: int) -> None:
    mask = len(index) - 1
    for row in range(size):
        place = np.int64(records[row].key >> np.uint64(20)) & mask
        while index[place]:
            place = (place + 1) & mask
        index[place] = row + 1


@kernel
def _compact(records: Array, kept: Array) -> None:
    size = 0
    for row in range(len(kept)):
        if kept[row]:
            records[size] = records[row]
            size += 1
