"""`Field.read` for a whole column: the same results, with a step in Python only for odd values."""

import math
import re
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.options import MAX_CATEGORIES, MAX_TEXT_LENGTH
from siruos.reading.columns import FEW, Column, Indexed, Sparse, as_floats, as_list, cells, cut
from siruos.reading.field import GAP, SMALL_NUMBERS, Field, key_of_number
from siruos.reading.hashes import Hashes, hash_codes, hash_values
from siruos.reading.spelling import ADDRESS, Spelling
from siruos.reading.times import DATE_OR_TIME
from siruos.reading.values import BOOLEAN_WORDS, MISSING_WORDS

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

_UNREAD = -1.0
_WORDS = "|".join(map(re.escape, sorted({*MISSING_WORDS, *BOOLEAN_WORDS, "inf", "infinity"})))
_ODD = rf"(?:{_WORDS}|.|(?!{ADDRESS}\Z)[-+#$.,\d][-+$.,'_%\deinfaty\ ]*+(?:(?<=\ )\w*)?)\Z"
_ODD_AMONG_CODES = re.compile(rf"(?!\d+\Z){_ODD}|[-+$.,\d].*\ \w{{1,8}}\Z", re.IGNORECASE).match
_ODD_AMONG_WORDS = re.compile(
    rf"{DATE_OR_TIME.pattern}|{_ODD}|[-+$.,\d].*\ \w{{1,8}}\Z", DATE_OR_TIME.flags
).match
"""Whether stripped ASCII text may be anything but a category that is its own key."""


class Growth(NamedTuple):
    """From this row on, one of a field's columns is there, or has more room."""

    row: int
    name: str
    part: str
    room: int = 0


def read_value(
    field: Field, value: Any, row: int, learn: bool, growths: list[Growth]
) -> tuple[float, float]:
    had_numbers, room = field.shows_numbers, field.categories.room
    result = field.read(value, learn)
    if field.shows_numbers != had_numbers:
        growths.append(Growth(row, field.name, "number"))
    if field.categories.room != room:
        growths.append(Growth(row, field.name, "code", field.categories.room))
    return result


def known_codes(field: Field, column: Column) -> Floats | None:
    """The codes, if the field has met each value before."""
    distinct = column.distinct if isinstance(column, Indexed) else column
    if not isinstance(distinct, list):
        return None
    try:
        codes = as_floats(list(map(field.known.__getitem__, distinct)))
    except KeyError:
        return None
    return codes[column.places] if codes is not None and isinstance(column, Indexed) else codes


class ColumnReader:
    """Reads one field's column into `numbers` and `codes`. A missing value's code is GAP."""

    def __init__(self, field: Field, learning: Mask, growths: list[Growth]) -> None:
        self.numbers = np.full(len(learning), np.nan)
        self.codes = np.full(len(learning), np.nan)
        self._field, self._learning, self._growths = field, learning, growths

    def read(self, column: Column, start: int = 0) -> None:
        """The rows before `start` are missing."""
        field, size = self._field, len(self._learning)
        self.codes[:start] = GAP
        if isinstance(column, Sparse):
            self.codes[:] = GAP
            for row, value in cells(column):
                if row >= start:
                    self._one(row, value)
            return
        while start < size and (size < FEW or _is_young(field)):
            for value in as_list(cut(column, start, min(start + FEW, size))):
                self._one(start, value)
                start += 1
        if start < size:
            self._settled(cut(column, start) if start else column, np.arange(start, size))

    def _one(self, row: int, value: Any) -> None:
        pair = read_value(self._field, value, row, bool(self._learning[row]), self._growths)
        self.numbers[row], self.codes[row] = pair

    def _settled(self, column: Column, rows: Rows) -> None:
        field = self._field
        kind = column.dtype.kind if isinstance(column, np.ndarray) else ""
        if field.has_numbers and field.kind in ("open", "numeric") and kind != "M":
            if (numbers := plain_numbers(column, field.spelling)) is not None:
                return self._numbers(numbers, rows)
        elif isinstance(column, np.ndarray) and kind == "M":
            if field.has_dates and not field.is_coded:
                self.codes[rows[np.isnat(column)]] = GAP
                return None
        elif isinstance(column, np.ndarray) and field.is_coded and _takes_keys(field):
            if kind == "i":
                return self._keys(hash_values(column), rows)
            there = ~np.isnan(column)
            if (np.floor(column) == column)[there & np.isfinite(column)].all():
                self.codes[rows[~there]] = GAP
                return self._keys(hash_values(column[there]), rows[there])
        values = as_list(column)
        codes = as_floats(list(map(field.known.get, values, repeat(_UNREAD))))
        assert codes is not None
        self.codes[rows] = codes
        unread = codes == _UNREAD
        return self._unread(list(compress(values, unread.tolist())), rows[unread])

    def _numbers(self, numbers: Floats, rows: Rows) -> None:
        field, finite = self._field, np.isfinite(numbers)
        self.codes[rows[~finite]] = GAP
        numbers, rows, done = numbers[finite], rows[finite], 0
        if field.trend and not field.is_mixed:
            trend, learning = field.trend, self._learning[rows]
            if trend.holds_all(numbers[learning]):
                return
            for number, learn in zip(numbers.tolist(), learning.tolist(), strict=True):
                if not trend.hidden:
                    self.numbers[rows[done]] = number
                done += 1
                if learn and not trend.holds(number):
                    field.trend = None
                    if trend.clock and not field.literal:
                        self._growths.append(Growth(int(rows[done - 1]), field.name, "number"))
                    field.refresh()
                    break
        while field.trend and done < len(rows):
            self._one(int(rows[done]), float(numbers[done]))
            done += 1
        numbers, rows = numbers[done:], rows[done:]
        self.numbers[rows] = numbers
        if field.is_mixed:
            keys = np.array([key_of_number(float(n)) for n in range(SMALL_NUMBERS + 1)], np.uint64)
            small = (numbers >= 0) & (numbers < SMALL_NUMBERS) & (np.floor(numbers) == numbers)
            self._keys(keys[np.where(small, numbers, SMALL_NUMBERS).astype(int)], rows)

    def _unread(self, values: list[Any], rows: Rows) -> None:
        """Runs of ordinary values go together, between the odd ones."""
        field = self._field
        kinds = set(map(type, values)) if len(values) >= FEW else None
        dated = kinds == {str} and field.has_dates and not field.is_coded
        if dated and all(map(DATE_OR_TIME.match, values)):
            self.codes[rows] = np.nan
            return
        odd: range | list[int] = range(len(values))
        keys = np.zeros(0, np.uint64)
        if kinds == {int} and field.is_coded and max(map(int.bit_length, values)) < 256:
            keys, odd = hash_values(values), []
        elif kinds == {str} and (field.is_coded or field.kind == "open"):
            keys, odd = _text_keys(field, values)
        done = 0
        for position in [*odd, len(values)]:
            if position - done >= FEW and _takes_keys(field):
                self._keys(keys[done:position], rows[done:position])
                codes = self.codes[rows[done:position]]
                for at in np.flatnonzero(codes < len(field.categories.codes)).tolist():
                    if values[done + at] not in field.known and self._learning[rows[done + at]]:
                        field.remember(values[done + at], float(codes[at]))
                done = position
            for single in range(done, min(position + 1, len(values))):
                self._one(int(rows[single]), values[single])
            done = position + 1

    def _keys(self, keys: Hashes, rows: Rows) -> None:
        field = self._field
        self.codes[rows], rooms = field.categories.read_many(keys, self._learning[rows])
        self._growths += (
            Growth(int(rows[at]), field.name, "code", room) for at, room in rooms.items()
        )
        field.refresh()


def _is_young(field: Field) -> bool:
    """Whether the next value may yet settle what kind of field it is."""
    begun = field.has_numbers or field.has_dates or field.is_coded or field.categories.room
    return field.kind == "serial" or field.has_one_word or not begun


def _takes_keys(field: Field) -> bool:
    """Whether the field has no use for a value's text."""
    return field.categories.crowded or len(field.categories.codes) >= MAX_CATEGORIES


def plain_numbers(column: Column, spelling: Spelling) -> Floats | None:
    """The column as floats, if `float` is all that it takes to read each value."""
    if isinstance(column, np.ndarray):
        return None if column.dtype.kind == "M" else column.astype(float, copy=False)
    if isinstance(column, Indexed):
        distinct = plain_numbers(column.distinct, spelling)
        return None if distinct is None else distinct[column.places]
    values = as_list(column)
    if spelling.decimal == "comma":
        return as_floats([math.nan if value is None else value for value in values])
    try:
        return as_floats([math.nan if value is None else float(value) for value in values])
    except (TypeError, ValueError, OverflowError):
        return None


def _text_keys(field: Field, values: list[str]) -> tuple[Hashes, list[int]]:
    """The hash of each text's key, and the positions of the texts for which it does not hold."""
    lower = not field.literal and field.kind != "identifier"
    keys, others = hash_codes(values, lower)
    if not field.is_coded and any(map(str.isdigit, values)):
        others = list(range(len(values)))
    if not others:
        return keys, []
    texts = [values[at].strip() for at in others]
    odd = set(
        compress(others, map(_ODD_AMONG_CODES if field.is_coded else _ODD_AMONG_WORDS, texts))
    )
    joined = "\n".join(texts) + "\n"
    if not joined.isascii() or ".\n" in joined or max(map(len, texts)) > MAX_TEXT_LENGTH:
        odd.update(
            at
            for at, text in zip(others, texts, strict=True)
            if not text.isascii() or text.endswith(".") or len(text) > MAX_TEXT_LENGTH
        )
    keys[others] = hash_codes(texts, lower)[0]
    return keys, sorted(odd)
