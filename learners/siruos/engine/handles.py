"""Passing a tuple of arrays to a kernel, or between kernels, as one pointer.

Numba passes each array as some eight machine words, so a call with a whole model would copy
hundreds of them. From Python it would also unpack each array, which takes longer than a row does.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from siruos.engine.compiler import Array, instruction, kernel

Handle = Any
"""A pinned tuple. It is valid until the kernel that pinned it returns."""

_SLAB_WORDS = 2048


class _HandleType(types.Type):  # type: ignore[misc]
    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Handle({content})")


@register_model(_HandleType)
class _HandleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, handle: _HandleType) -> None:
        content = manager.lookup(handle.content).get_value_type()
        super().__init__(manager, handle, content.as_pointer())


@unbox(_HandleType)  # type: ignore[untyped-decorator]
def _from_address(handle: _HandleType, address: Any, call: Any) -> Any:
    pointer = call.pyapi.long_as_voidptr(address)
    return NativeValue(call.builder.bitcast(pointer, call.context.get_value_type(handle)))


@instruction
def pin(typing: Any, content: Any) -> Any:
    """A handle to a tuple."""
    return _HandleType(content)(content), lambda _, builder, __, values: cgutils.alloca_once_value(
        builder, values[0]
    )


@instruction
def unpin(typing: Any, handle: Any) -> Any:
    """The tuple behind a handle. Only the parts that are used are read."""
    return handle.content(handle), lambda _, builder, __, values: builder.load(values[0])


@instruction
def _pin_in(typing: Any, slab: Any, content: Any) -> Any:
    """Copy a tuple into an array, and give its address there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= 8 * _SLAB_WORDS
        start = context.make_array(slab)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(start, values[1].type.as_pointer()))
        return builder.ptrtoint(start, cgutils.intp_t)

    return types.intp(slab, content), emit


class RowKernel:
    """Compiles a function of a handle and a first row, which returns the next row.

    The tuples that it is bound to must all have the types of the first. That is not checked.
    """

    def __init__(self, function: Callable[[Handle, int], int]) -> None:
        def hold(slab: Array, parts: Any) -> int:
            return _pin_in(slab, parts)  # type: ignore[no-any-return]

        # Processes that fill one cache at once can mix up a function's signatures.
        hold.__qualname__ = f"hold_{function.__module__}"
        self._dispatchers: Any = kernel(hold), kernel(function)
        self._compiled: Any = None

    def bind(self, *parts: Any) -> Callable[[int], int]:
        """The kernel on these parts, as a function of the first row."""
        slab = np.empty(_SLAB_WORDS, np.int64)
        if self._compiled is None:
            content = numba.typeof(parts)
            self._compiled = (
                self._dispatchers[0].compile((numba.typeof(slab), content)),
                self._dispatchers[1].compile((_HandleType(content), types.int64)),
            )
        hold, run = self._compiled
        bound: Any = partial(run, hold(slab, parts))
        bound.keeps_alive = slab, parts
        return bound  # type: ignore[no-any-return]
