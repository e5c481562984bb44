"""Rows in as few bytes as hold them exactly, and kernels that find them again by their slot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, inline, kernel, unsigned
from siruos.storage.sealed import Sealed

Slots = NDArray[np.int64]

_VARIES, _NO_HALF, _NO_SINGLE = 1, 2, 4
_HALF, _SINGLE = np.dtype("f2"), np.dtype("f4")
# Numba has no float16, so kernels work on its bits.
_HALVES = np.arange(1 << 16, dtype=np.uint16).view(_HALF).astype(_SINGLE)
_HALF_NAN, _LEAST_HALF, _LARGEST_HALF = 0x7E00, 2.0**-14, 65504.0
_SPARE_BITS, _SPARE_BIAS = 52 - 10, 1023 - 15
_NOTHING = np.empty(0, np.int64)


def pack(slots: Slots, rows: NDArray[Any]) -> Sealed:
    """A column of one value is stored once, and any other in the narrowest type that is exact."""
    arrays = {"span": np.array([slots[0], slots[-1]]), "first_row": rows[0].copy()}
    if slots[-1] - slots[0] + 1 > len(slots):
        arrays["slots"] = slots.copy()
    needs = np.full(rows.shape[1], 0 if rows.dtype.kind == "f" else _NO_HALF | _NO_SINGLE)
    _survey(rows, needs)
    groups = []
    for need, dtype in zip((0, _NO_HALF, _NO_HALF | _NO_SINGLE), _types(rows), strict=True):
        columns = np.flatnonzero(needs == _VARIES | need)
        values = np.empty((len(rows), len(columns)), dtype)
        groups += [columns, _as_kernels_do(values)]
        if len(columns):
            arrays[f"columns {dtype}"], arrays[f"values {dtype}"] = columns, values
    _narrow(rows, *groups)
    return Sealed(arrays)


def unpack(part: Sealed, slots: Slots, wanted: Slots, out: NDArray[Any]) -> None:
    """For each wanted index whose slot the part holds, write what fits of that row to `out`."""
    arrays, groups = part.arrays, []
    for dtype in _types(out):
        values = arrays.get(f"values {dtype}", np.empty((0, 0), dtype))
        groups += [arrays.get(f"columns {dtype}", _NOTHING), _as_kernels_do(values)]
    held, first_row = arrays.get("slots", _NOTHING), arrays["first_row"].astype(out.dtype)
    _widen(*span(part), held, first_row, _HALVES, slots, wanted, out, *groups)


def span(part: Sealed) -> tuple[int, int]:
    first, last = part.arrays["span"].tolist()
    return first, last


def slots_of(part: Sealed) -> Slots:
    first, last = span(part)
    return part.arrays["slots"] if "slots" in part.arrays else np.arange(first, last + 1)


def _types(rows: NDArray[Any]) -> tuple[np.dtype[Any], ...]:
    return _HALF, _SINGLE, rows.dtype


def _as_kernels_do(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(np.uint16) if values.dtype == _HALF else values


@inline
def _locate(first: int, last: int, held: Array, slot: int) -> int:
    """The place of a slot, or -1. Without gaps between `first` and `last`, `held` is not read."""
    if not first <= slot <= last:
        return -1
    if len(held) in (0, last - first + 1):
        return slot - first
    low, high = 0, len(held) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if held[middle] < slot else (low, middle)
    return low if held[low] == slot else -1


@kernel
def fetch(
    held: Array, rows: Array, blank: Array, slots: Array, mask: Array, out: Array, older: Array
) -> int:
    """Write the rows of the slots under a mask to `out`, padded with `blank[0]`.

    Lists in `older` the indexes of those before the first that is held, and gives their number.
    """
    first, last = (held[0], held[-1]) if len(held) else (2**62, 0)
    count = 0
    for index in range(len(slots)):
        if mask[index]:
            place, row = _locate(first, last, held, slots[index]), out[index]
            width = min(len(row), rows.shape[1]) if place >= 0 else 0
            for column in range(width):
                row[column] = rows[place, column]
            row[width:] = blank[0]
            older[count] = index
            count += slots[index] < first
    return count


@kernel
def _survey(rows: Array, needs: Array) -> None:
    first = rows[0]
    for row in rows:
        for column in range(len(row)):
            value, size = row[column], abs(np.float64(row[column]))
            known = value == value
            varies = (value != first[column]) & (known | (first[column] == first[column]))
            spare = np.float64(size).view(np.int64) & ((1 << _SPARE_BITS) - 1)
            half = (size == 0) | ((size >= _LEAST_HALF) & (size <= _LARGEST_HALF) & (spare == 0))
            single = np.float32(size) == size
            needs[column] |= _VARIES * varies + known * (
                _NO_HALF * (not half) + _NO_SINGLE * (not single)
            )


@inline
def _half(value: float) -> int:
    """The bits of a float16 that is known to be exact."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    size = max(((bits & (2**63 - 1)) >> _SPARE_BITS) - (_SPARE_BIAS << 10), 0)
    return size | ((bits >> 48) & 0x8000) if value == value else _HALF_NAN


@kernel
def _narrow(
    rows: Array,
    half_columns: Array,
    halves: Array,
    single_columns: Array,
    singles: Array,
    full_columns: Array,
    fulls: Array,
) -> None:
    for place, row in enumerate(rows):
        for number in range(len(half_columns)):
            halves[place, number] = _half(row[unsigned(half_columns[number])])
        for number in range(len(single_columns)):
            singles[place, number] = row[unsigned(single_columns[number])]
        for number in range(len(full_columns)):
            fulls[place, number] = row[unsigned(full_columns[number])]


@inline
def _columns_in(columns: Array, values: Array, place: int) -> range:
    """A stored part is not trusted to have arrays that fit each other."""
    return range(min(len(columns), values.shape[1]) * (place < len(values)))


@kernel
def _widen(
    first: int,
    last: int,
    held: Array,
    first_row: Array,
    half_values: Array,
    slots: Array,
    wanted: Array,
    out: Array,
    half_columns: Array,
    halves: Array,
    single_columns: Array,
    singles: Array,
    full_columns: Array,
    fulls: Array,
) -> None:
    for index in wanted:
        place = _locate(first, last, held, slots[index])
        if place >= 0:
            row = out[index]
            for number in range(min(len(row), len(first_row))):
                row[number] = first_row[number]
            for number in _columns_in(half_columns, halves, place):
                column = unsigned(half_columns[number])
                if column < len(row):
                    row[column] = half_values[halves[place, number]]
            for number in _columns_in(single_columns, singles, place):
                column = unsigned(single_columns[number])
                if column < len(row):
                    row[column] = singles[place, number]
            for number in _columns_in(full_columns, fulls, place):
                column = unsigned(full_columns[number])
                if column < len(row):
                    row[column] = fulls[place, number]
