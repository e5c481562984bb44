"""Values as 64-bit hashes, which stand for them wherever they are remembered.

A hash is that of the value's `text_key`, so all of its spellings hash alike. Stored models hold
these hashes: the function can never change.
"""

import re
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, inline, kernel
from siruos.options import MAX_TEXT_LENGTH
from siruos.reading.columns import FEW, Column, Indexed, Sparse, as_list
from siruos.reading.values import BOOLEAN_WORDS, MISSING_WORDS, text_key

Hashes = NDArray[np.uint64]

_WORDS = "|".join(map(re.escape, sorted({*MISSING_WORDS, *BOOLEAN_WORDS})))
_RESPELLED = re.compile(rf"(?:-?\d+\.0+|{_WORDS})\Z", re.IGNORECASE).match
"""Whether stripped text may be missing, or differ from its key."""
_START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_TEN = np.uint64(10)
_EXACT = 2.0**63

_DIGIT, _LETTER, _B_TO_D, _NO_HEX, _UNUSUAL = (1 << bit for bit in range(5))
_BYTES = (r"\d", "[a-z]", "[b-d]", r"[^-\da-f]", "[^!-~]")
_KINDS = np.array(
    [
        sum(bool(re.match(kind, chr(byte), re.I | re.A)) << bit for bit, kind in enumerate(_BYTES))
        for byte in range(256)
    ],
    np.uint8,
)
"""For each byte, which of those it is."""
_LONGEST_WORD, _LONGEST_DATE = len("infinity"), len("24-September-2031")


def hash_value(value: Any) -> int:
    """One value of `hash_values`."""
    if type(value) is int and -(2**63) <= value < 2**63:
        return int(_hash_whole(value))
    key = text_key(value)
    return 0 if key is None or key.lower() in MISSING_WORDS else hash_key(key)


@lru_cache(64)  # An event is scored, then learned, and its entities are looked up.
def hash_key(key: str) -> int:
    """The hash of a text as it stands. It is never 0."""
    data = key.encode(errors="surrogatepass")
    return int(_hash_bytes(data, 0, len(data)))


def hash_values(column: Column) -> Hashes:
    """The hash of each value, and 0 for a missing one."""
    if isinstance(column, Indexed):
        return hash_values(column.distinct).take(column.places)
    if isinstance(column, np.ndarray):
        return _hash_array(column)
    if isinstance(column, Sparse):
        column = as_list(column)
    kinds = set(map(type, column)) if len(column) >= FEW else None
    if kinds == {int} and min(column) >= -(2**63) and max(column) < 2**63:
        return _hash_array(np.array(column, np.int64))
    if kinds and kinds <= {str, type(None)}:
        texts = column if kinds == {str} else [one or "" for one in column]
        hashes, others = hash_codes(texts)
        if others:
            rest = list(map(texts.__getitem__, others))
            hashes[others] = list(map(_hash_texts(list(set(rest))).__getitem__, rest))
        return hashes
    return np.fromiter(map(hash_value, column), np.uint64, len(column))


def _hash_texts(distinct: list[str]) -> dict[str, int]:
    texts = list(map(str.strip, distinct))
    hashes = hash_codes(texts)[0].tolist()
    for row in compress(range(len(texts)), map(_RESPELLED, texts)):
        hashes[row] = hash_value(texts[row])
    return dict(zip(distinct, hashes, strict=True))


def hash_codes(texts: list[str], lower: bool = False) -> tuple[Hashes, list[int]]:
    """`hash_key` of each text, and the positions of those that may be more than a plain code.

    A plain code, such as `card-17` or a UUID, is no date, number or word of any meaning, and has
    nothing to strip. Digits alone count as one. With `lower`, ASCII is hashed in lower case.
    """
    joined = "\0".join(texts)
    if joined.count("\0") != len(texts) - 1:
        hashes = map(hash_key, map(str.lower, texts) if lower else texts)
        return np.fromiter(hashes, np.uint64, len(texts)), list(range(len(texts)))
    found, plain = np.empty(len(texts), np.uint64), np.empty(len(texts), bool)
    data = joined.encode(errors="surrogatepass")
    _hash_joined(data.lower() if lower else data, _KINDS, found, plain)
    return found, np.flatnonzero(~plain).tolist()


def _hash_array(values: NDArray[Any]) -> Hashes:
    if values.dtype.kind not in "if":
        return hash_values(values.tolist())
    hashes = np.empty(len(values), np.uint64)
    if values.dtype.kind == "i":
        _hash_wholes(np.require(values, np.int64, ["C", "W"]), hashes)
        return hashes
    whole = (np.abs(values) < _EXACT) & (np.floor(values) == values)
    _hash_wholes(np.where(whole, values, 0).astype(np.int64), hashes)
    if not whole.all():
        distinct, places = np.unique(values[~whole], return_inverse=True)
        hashes[~whole] = np.fromiter(map(hash_value, distinct.tolist()), np.uint64)[places]
    return hashes


@inline
def _absorb(state: Any, byte: Any) -> Any:
    state = (state ^ np.uint64(byte)) * _ODD
    return state ^ (state >> np.uint64(29))


@inline
def _finish(state: Any) -> Any:
    """The sum of two mixes, since one alone could be run backwards."""
    return max(_absorb(_absorb(state, 1), 2) + _absorb(_absorb(~state, 3), 4), np.uint64(1))


@kernel
def _hash_bytes(data: Array, start: int, stop: int) -> Any:
    """From the last byte to the first, which is the order in which a number gives its digits."""
    state = _START
    for place in range(stop - 1, start - 1, -1):
        state = _absorb(state, data[place])
    return _finish(state)


@kernel
def _hash_whole(number: int) -> Any:
    rest = np.uint64(abs(number))
    state = _absorb(_START, rest % _TEN + np.uint64(ord("0")))
    while rest >= _TEN:
        rest //= _TEN
        state = _absorb(state, rest % _TEN + np.uint64(ord("0")))
    return _finish(_absorb(state, ord("-")) if number < 0 else state)


@kernel
def _hash_wholes(numbers: Array, hashes: Array) -> None:
    for row in range(len(numbers)):
        hashes[row] = _hash_whole(numbers[row])


@inline
def _is_plain(data: Array, start: int, stop: int, kinds: Array) -> bool:
    size, seen = stop - start, 0
    for place in range(start, stop):
        seen |= kinds[data[place]]
    if seen & _UNUSUAL or not 2 <= size <= MAX_TEXT_LENGTH or data[stop - 1] == ord("."):
        return False
    if kinds[data[start]] & _LETTER:  # A date that begins with one has a space.
        return bool(seen & _DIGIT or size > _LONGEST_WORD)
    return seen == _DIGIT or bool(size > _LONGEST_DATE and seen & _B_TO_D and not seen & _NO_HEX)


@kernel
def _hash_joined(data: Array, kinds: Array, hashes: Array, plain: Array) -> None:
    row = start = 0
    for stop in range(len(data) + 1):
        if stop == len(data) or data[stop] == 0:
            hashes[row] = _hash_bytes(data, start, stop)
            plain[row] = _is_plain(data, start, stop, kinds)
            row, start = row + 1, stop + 1
