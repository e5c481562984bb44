"""Passing a tuple of arrays between kernels as one pointer.

Numba passes each array as some eight machine words, so a call with a whole model would copy
hundreds of them.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from siruos.engine.compiler import instruction

Handle = Any
"""A pinned tuple. It is valid until the kernel that pinned it returns."""


class _HandleType(types.Type):  # type: ignore[misc]
    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Handle({content})")


@register_model(_HandleType)
class _HandleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, handle: _HandleType) -> None:
        content = manager.lookup(handle.content).get_value_type()
        super().__init__(manager, handle, content.as_pointer())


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
