"""Codes for the values that recur, and none for ids and free text. Values are known by hash."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, kernel
from siruos.options import MAX_CATEGORIES
from siruos.reading.hashes import Hashes


@dataclass(slots=True)
class Categories:
    FREE = 8
    """So many values get a code on sight."""
    CROWD = 64
    """With more uncoded values than this, a value has to recur more often to get a code."""
    ROUND = 500
    """Sightings are forgotten after so many uncoded values."""

    room: int = 0
    codes: dict[int, int] = field(default_factory=dict)
    sightings: Counter[int] = field(default_factory=Counter)
    uncoded: int = 0
    crowded: bool = False

    def read(self, key: int, learn: bool) -> float:
        """A value's code, or NaN. Without `learn`, it is the code that the value would get."""
        if (code := self.codes.get(key)) is not None:
            return code
        if (code := len(self.codes)) >= MAX_CATEGORIES:
            return math.nan
        sightings = self.sightings.get(key, 0) + 1
        earned = sightings >= (4 if self.crowded else 1 if code < self.FREE else 2)
        if not learn:
            return code if earned and code < self.room else math.nan
        if not earned:
            self.sightings[key] = sightings
            self.crowded = self.crowded or len(self.sightings) > self.CROWD
            self._count(1)
            return math.nan
        self.codes[key] = code
        self.sightings.pop(key, None)
        # One code stays spare, so that a new value can be scored without growing the model.
        if code + 1 >= self.room and not (self.room == code + 1 == 2):
            self.room = min(max(3, 2 * self.room), MAX_CATEGORIES)
        return code

    def read_many(
        self, keys: Hashes, learning: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], dict[int, int]]:
        """`read` for each key, and the room from each position at which it grows."""
        codes, rooms = self._look_up(keys), {}
        uncoded = np.flatnonzero(codes != codes)
        while len(uncoded) and len(self.codes) < MAX_CATEGORIES:
            if not self.uncoded % self.ROUND:
                uncoded = uncoded[self._pass_rounds(keys, uncoded, learning) :]
            size, known = self.ROUND - self.uncoded % self.ROUND, len(self.codes)
            positions, uncoded = uncoded[:size], uncoded[size:]
            listed = keys[positions].tolist()
            if learning[positions].all() and self._sight(listed):
                continue
            for position, key in zip(positions.tolist(), listed, strict=True):
                room = self.room
                codes[position] = self.read(key, learning[position])
                if self.room != room:
                    rooms[position] = self.room
            if len(self.codes) > known:
                codes[uncoded] = later = self._look_up(keys[uncoded])
                uncoded = uncoded[later != later]
        return codes, rooms

    def _look_up(self, keys: Hashes) -> NDArray[np.float64]:
        codes = np.empty(len(keys))
        known = np.fromiter(self.codes, np.uint64, len(self.codes))
        _look_up(known, np.zeros(8 * MAX_CATEGORIES, np.int16), np.ascontiguousarray(keys), codes)
        return codes

    def _pass_rounds(
        self, keys: Hashes, uncoded: NDArray[np.intp], learning: NDArray[np.bool_]
    ) -> int:
        """Count whole rounds in which no key earns a code, and give the number of their keys."""
        rounds = uncoded[: len(uncoded) // self.ROUND * self.ROUND].reshape(-1, self.ROUND)
        if not (len(rounds) and self.crowded) or self.sightings:
            return 0
        ordered = np.sort(keys[rounds])
        quiet = (ordered[:, 3:] != ordered[:, :-3]).all(axis=1) & learning[rounds].all(axis=1)
        self.uncoded += (passed := self.ROUND * [*quiet.tolist(), False].index(False))
        return passed

    def _sight(self, keys: list[int]) -> bool:
        """Count keys of one round together, unless one of them earns a code."""
        if not self.crowded:
            return False
        sightings = self.sightings.copy()
        sightings.update(keys)
        if max(sightings.values(), default=0) >= 4:
            return False
        self.sightings = sightings
        self._count(len(keys))
        return True

    def _count(self, uncoded: int) -> None:
        self.uncoded += uncoded
        if self.uncoded % self.ROUND == 0:
            self.sightings.clear()


@kernel
def _look_up(known: Array, index: Array, keys: Array, codes: Array) -> None:
    """Each key's place among the known, or NaN. `index` is empty, and has room to spare."""
    mask = np.uint64(len(index) - 1)
    for code in range(min(len(known), MAX_CATEGORIES)):
        place = known[code] & mask
        while index[place]:
            place = (place + np.uint64(1)) & mask
        index[place] = code + 1
    for row, key in enumerate(keys):
        place = key & mask
        while index[place] and known[index[place] - 1] != key:
            place = (place + np.uint64(1)) & mask
        codes[row] = index[place] - 1 if index[place] else np.nan
