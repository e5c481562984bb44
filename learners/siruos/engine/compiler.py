"""How kernels are compiled and cached.

Kernels run without numba's reference counting, which would double their time, so they cannot
allocate: every array that they touch is handed in.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

from siruos.engine.kernel_cache import KernelCache

Array = Any
"""A numpy array, as a kernel sees it."""
Record = Any
"""One element of a structured array. Assigning to its fields writes to the array."""

unsigned: Callable[[Any], Any] = np.uint32
"""Casts an index, so that numba does not check it for being negative."""
signed: Callable[[Any], Any] = np.int64

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _digest(folder: Path) -> str:
    """A hash of the sources in a folder and in the engine."""
    paths = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a kernel function by one that maps argument types to a signature and LLVM code."""
    return cast(Callable[..., Any], intrinsic(typer))


@instruction
def short_loops(typing: Any) -> Any:
    """Say that the loops of this routine turn only a few times, and are to stay as they are.

    LLVM would unroll them and copy the routine into its callers, where they run out of registers.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        attributes = builder.function.attributes
        attributes.add("optsize")
        if "alwaysinline" not in attributes:
            attributes.add("noinline")

    return numba.void(), emit


def inline(function: _Function) -> _Function:
    """Compile a small step into each kernel that calls it."""
    return cast(_Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))


def routine(function: _Function) -> _Function:
    """Compile a larger step that only kernels call. Hand it tuples as handles."""
    # Unless told, numba makes a function inline if its first caller is.
    return _cached(function, no_cpython_wrapper=True, forceinline=False)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It may use its own folder and this package."""
    return _cached(function, nogil=True)


def allocating_kernel(function: _Function) -> _Function:
    """Like `kernel`, for a function that makes arrays."""
    return _cached(function, nogil=True, _nrt=True)


def _cached(function: _Function, **options: bool) -> _Function:
    # Numba checks only the function's own file for changes. The name is part of its cache key,
    # so the digest retires cached code whenever a callee changes.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    compiled = _compiled(function, **options)
    compiled._cache = KernelCache(function)
    return cast(_Function, compiled)


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    """Numba would compile it anew for each constant and each width of integer that callers pass."""
    compiled = numba.njit(**_OPTIONS | options)(function)
    template = compiled.get_call_template
    compiled.get_call_template = lambda given, named: template(tuple(map(_general, given)), named)
    return compiled


def _general(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind in numba.types.signed_domain else kind
