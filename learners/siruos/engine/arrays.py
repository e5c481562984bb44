"""Making, growing and copying the arrays that kernels work on."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from siruos.engine.compiler import Array
from siruos.learner import State

Arrays = TypeVar("Arrays", bound=NamedTuple)
_CACHE_LINE = 64


def zeros(dtype: DTypeLike, *shape: int) -> Array:
    """Zeros that start on a cache line. Pages of a large array cost nothing until written."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def fill_corner(target: Array, source: Array) -> None:
    """Copy an array into the first positions of one that is no smaller."""
    target[tuple(map(slice, source.shape))] = source


def carry(target: Arrays, source: State) -> Arrays:
    """Fill a tuple of arrays from the saved arrays of the same names."""
    for name, array in source.items():
        fill_corner(getattr(target, name), array)
    return target


def saved(arrays: Any, *names: str) -> State:
    """Copies of the named arrays of a tuple, or of all of them."""
    return {name: getattr(arrays, name).copy() for name in names or arrays._fields}
