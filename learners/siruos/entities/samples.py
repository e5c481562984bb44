"""What the survey knows of a stream: a window of rows, and sketches of how values recur."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.reading.columns import Column, as_list, cut
from siruos.reading.hashes import Hashes, hash_value, hash_values
from siruos.reading.times import is_time, is_timestamp
from siruos.reading.values import to_number

_SKETCHED = _FIELDS = 256
_ADDRESS = re.compile(r"(\d{1,3}\.){3}\d{1,3}|([\da-fA-F]{0,4}:){3,7}[\da-fA-F]{1,4}|[^@\s]+@\S+")
"""Of a host, a network card or a mailbox."""


class Sketch:
    """Counts the values with the smallest hashes, which are a fair sample of all values."""

    def __init__(self, hashes: Any = (), counts: Any = ()) -> None:
        self.hashes, self.counts = np.array(hashes, np.uint64), np.array(counts, np.int64)
        if self.hashes.shape != (len(self.counts),) or len(self.counts) > _SKETCHED:
            raise ValueError("a sketch has the wrong size")

    def add(self, hashes: Hashes) -> None:
        if len(self.hashes) == _SKETCHED:
            hashes = hashes[hashes <= self.hashes[-1]]
        if len(hashes := hashes[hashes != 0]):
            merged, places = np.unique(np.concatenate([self.hashes, hashes]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([self.counts, np.ones(len(hashes))]))
            self.hashes, self.counts = merged[:_SKETCHED], counts[:_SKETCHED].astype(np.int64)

    @property
    def distinct(self) -> float:
        full = len(self.hashes) == _SKETCHED
        return (_SKETCHED - 1) * 2.0**64 / float(self.hashes[-1]) if full else len(self.hashes)

    def is_settled(self, most: int) -> bool:
        """Whether it has long stayed under so many values."""
        return bool(len(self.counts) < min(most, self.counts.sum() / 10))

    @property
    def recurs(self) -> bool:
        """More than messages that are sent twice would, and not only in a placeholder or two."""
        several = np.count_nonzero(self.counts > 1) >= 6
        return bool(several and len(self.counts) <= 0.85 * self.counts.clip(max=20).sum())


class Window:
    """Consecutive rows of some fields, with a row of its arrays for each field."""

    def __init__(self, names: Sequence[str], rows: int) -> None:
        self.names = list(names)
        self.kinds = [""] * len(names)
        """What each field's first value was: "time", "number", "address" or "text"."""
        self.hashes = np.zeros((len(names), rows), np.uint64)
        self.numbers = np.full((len(names), rows), np.nan, np.float32)
        """Too coarse to give an id away."""

    def admit(self, columns: Mapping[str, Column], rows: slice) -> None:
        """Make room for the fields of some rows of a batch, in the order in which they come."""
        firsts: list[tuple[int, str]] = []
        for name in columns.keys() - self.names if len(self.names) < _FIELDS else ():
            values = enumerate(_some(columns[name], rows))
            given = (row for row, one in values if one is not None and hash_value(one))
            firsts += ((row, name) for row in islice(given, 1))
        if new := [name for _, name in sorted(firsts)[: _FIELDS - len(self.names)]]:
            more = Window(new, self.hashes.shape[1])
            self.names, self.kinds = self.names + new, self.kinds + more.kinds
            self.hashes = np.concatenate([self.hashes, more.hashes])
            self.numbers = np.concatenate([self.numbers, more.numbers])

    def fill(
        self, start: int, columns: Mapping[str, Column], rows: slice, numbers: NDArray[np.float64]
    ) -> None:
        """Take some rows of a batch, with their numbers as the encoder read them."""
        part, lacking = slice(start, start + numbers.shape[1]), ~(np.abs(numbers) < 1e30)
        self.numbers[:, part] = numbers = np.where(lacking, np.nan, numbers)
        hashes = hash_values((numbers + 0.0).ravel().view(np.int64)).reshape(numbers.shape)
        hashes[lacking] = 0
        for field, name in enumerate(self.names):
            values = None
            if lacking[field].any() and name in columns:
                values = _some(columns[name], rows)
                hashes[field, lacking[field]] = hash_values(values)[lacking[field]]
            if not self.kinds[field] and hashes[field, first := (hashes[field] != 0).argmax()]:
                unread = values and lacking[field, first]
                value = values[first] if values and unread else numbers[field, first]
                self.kinds[field] = _kind(name, value)
        self.hashes[:, part] = hashes

    def distinct(self) -> list[int]:
        ordered = np.sort(self.hashes, axis=1)
        counts = np.count_nonzero(np.diff(ordered), axis=1) + (ordered[:, 0] != 0)
        return list(counts.tolist())

    def agreement(self, name: str, other: str) -> tuple[int, int]:
        """How often a value of one field recurs, and how often the other field has then changed."""
        if name not in self.names or other not in self.names:
            return 0, 0
        keys, others = (self.hashes[self.names.index(one)] for one in (name, other))
        present = np.flatnonzero((keys != 0) & (others != 0))
        order = present[keys[present].argsort(kind="stable")]
        recurs = np.diff(keys[order]) == 0
        return int(recurs.sum()), int(np.count_nonzero(np.diff(others[order])[recurs]))

    def get_state(self) -> dict[str, Any]:
        arrays = {"hashes": self.hashes.copy(), "numbers": self.numbers.copy()}
        return {"names": list(self.names), "kinds": list(self.kinds), **arrays}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Window":
        self = cls(state["names"], state["hashes"].shape[1])
        self.kinds = [kind for _, kind in zip(self.names, state["kinds"], strict=True)]
        self.hashes[:], self.numbers[:] = state["hashes"], state["numbers"]
        return self


def _some(column: Column, rows: slice) -> list[Any]:
    return as_list(cut(column, rows.start, rows.stop))


def _kind(name: str, value: Any) -> str:
    if is_timestamp(value) or is_time(name, value):
        return "time"
    if isinstance(value, str) and _ADDRESS.fullmatch(value):
        return "address"
    return "text" if to_number(value) is None else "number"
